package main

// The large requests that store or return messages.

import (
	"bytes"
	"fmt"
	"math"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

const largeTopic = "Large"

// storeLarge makes a topic whose queue i holds the large body i, and returns the messages' offsets in the log.
func (r *rig) storeLarge(topic string, queues int) (logOffsets []int64, err error) {
	if err := r.topicWithQueues(topic, int32(queues)); err != nil {
		return nil, err
	}
	err = r.withPeer(func(p *peerConn) error {
		for i := range queues {
			reply, err := p.call(sendRequest(topic, i, numberedBody(i, largeBody)))
			if err != nil {
				return err
			}
			id, err := message.ParseOffsetID(reply.Fields.Get("msgId"))
			if err != nil {
				return err
			}
			logOffsets = append(logOffsets, id.LogOffset)
		}
		return nil
	})
	return logOffsets, err
}

func hasPeersMessage(_, peer int, reply *protocol.Frame) error {
	return checkMessage(reply.Body, numberedBody(peer, largeBody))
}

func wokenPolls(r *rig) (*largeLoad, error) {
	return &largeLoad{
		peers: 200,
		request: func(round, _ int) *protocol.Frame {
			h := pullHeader(largeTopic, 0, int64(round))
			h.SysFlag, h.WaitMillis = h.SysFlag|header.PullMayWait, 60_000
			return newRequest(protocol.PullMessage, h)
		},
		during: func(round int) error {
			time.Sleep(time.Second) // for the polls to arrive
			return r.withPeer(func(p *peerConn) error {
				_, err := p.call(sendRequest(largeTopic, 0, numberedBody(round, largeBody)))
				return err
			})
		},
		check: func(round, _ int, reply *protocol.Frame) error {
			return checkMessage(reply.Body, numberedBody(round, largeBody))
		},
	}, r.topicWithQueues(largeTopic, 1)
}

func keyQueries(r *rig) (*largeLoad, error) {
	const key, matches, size = "order", 64, 200 << 10
	const fewest = (12 << 20) / (size + 1024) // a reply ends at 12 MiB
	err := r.withPeer(func(p *peerConn) (err error) {
		h := sendHeader(largeTopic, 0)
		h.Properties = message.AppendProperty(nil, message.PropKeys, key)
		for i := 0; i < matches && err == nil; i++ {
			_, err = p.call(protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), numberedBody(i, size)))
		}
		return err
	})
	return &largeLoad{
		peers: crowdSize,
		request: func(_, _ int) *protocol.Frame {
			return newRequest(protocol.QueryMessage, &header.QueryMessage{Topic: largeTopic, Key: key, MaxCount: matches, EndTime: math.MaxInt64})
		},
		check: func(_, _ int, reply *protocol.Frame) error {
			records, err := message.DecodeAll(reply.Body)
			found := map[int64]bool{}
			for _, record := range records {
				if n := record.QueueOffset; n >= 0 && n < matches && bytes.Equal(record.Body, numberedBody(int(n), size)) {
					found[n] = true
				}
			}
			if err != nil || len(found) != len(records) || len(found) < fewest {
				return fmt.Errorf("%w: a query found %d messages, of which %d are intact and distinct", errWrongBytes, len(records), len(found))
			}
			return nil
		},
	}, err
}

func largeViews(r *rig) (*largeLoad, error) {
	logOffsets, err := r.storeLarge(largeTopic, crowdSize)
	return &largeLoad{peers: crowdSize, check: hasPeersMessage, request: func(_, peer int) *protocol.Frame {
		return newRequest(protocol.ViewMessageByID, &header.Offset{Offset: logOffsets[peer]})
	}}, err
}

func popQueueOf(round, peer int) header.PopQueue {
	return header.PopQueue{Group: fmt.Sprint("round", round), Topic: largeTopic, Queue: int32(peer)}
}

func largePops(r *rig) (*largeLoad, error) {
	_, err := r.storeLarge(largeTopic, crowdSize)
	return &largeLoad{peers: crowdSize, check: hasPeersMessage, request: func(round, peer int) *protocol.Frame {
		h := header.Pop{MaxCount: 1, InvisibleMillis: 300_000}
		h.PopQueue, h.BornTime = popQueueOf(round, peer), time.Now().UnixMilli()
		return newRequest(protocol.PopMessage, &h)
	}}, err
}

func largePeeks(r *rig) (*largeLoad, error) {
	_, err := r.storeLarge(largeTopic, crowdSize)
	return &largeLoad{peers: crowdSize, check: hasPeersMessage, request: func(round, peer int) *protocol.Frame {
		return newRequest(protocol.PeekMessage, &header.Peek{PopQueue: popQueueOf(round, peer), MaxCount: 1})
	}}, err
}

func largeSends(r *rig) (*largeLoad, error) {
	return &largeLoad{
		peers: crowdSize,
		request: func(round, peer int) *protocol.Frame {
			return sendRequest(largeTopic, peer, numberedBody(round*crowdSize+peer, largeBody))
		},
		readBack: func(p *peerConn) (err error) {
			for n := 0; n < largeRounds*crowdSize && err == nil; n++ {
				err = p.readBack(largeTopic, n%crowdSize, int64(n/crowdSize), numberedBody(n, largeBody))
			}
			return err
		},
	}, r.topicWithQueues(largeTopic, crowdSize)
}

func largeBatches(r *rig) (*largeLoad, error) {
	const items, size = 3840, 1000 // which make 4 MiB of records
	var batch []byte
	for n := range items {
		batch = message.Item{Body: numberedBody(n, size)}.AppendTo(batch)
	}
	return &largeLoad{
		peers: crowdSize,
		request: func(_, peer int) *protocol.Frame {
			h := sendHeader(largeTopic, peer)
			h.Batch = true
			return protocol.NewRequest(protocol.SendBatchMessage, h.Fields(protocol.SendBatchMessage), batch)
		},
		// It reads a sample, with the last message of each queue in it.
		readBack: func(p *peerConn) (err error) {
			for queue := range crowdSize {
				for offset := largeRounds*items - 1; offset >= 0 && err == nil; offset -= 127 {
					err = p.readBack(largeTopic, queue, int64(offset), numberedBody(offset%items, size))
				}
			}
			return err
		},
	}, r.topicWithQueues(largeTopic, crowdSize)
}

// largeSendBacks lasts until the messages have waited for their delay and reached the retry topic.
func largeSendBacks(r *rig) (*largeLoad, error) {
	const group = "retrying"
	logOffsets, err := r.storeLarge(largeTopic, crowdSize)
	return &largeLoad{
		peers: crowdSize,
		request: func(_, peer int) *protocol.Frame {
			request := newRequest(protocol.ConsumerSendMsgBack, &header.SendBack{Group: group, LogOffset: logOffsets[peer], DelayLevel: 1})
			request.Language = protocol.Java // others are not told of a failure
			return request
		},
		readBack: func(p *peerConn) error {
			var copies [crowdSize]int
			for offset := range int64(largeRounds * crowdSize) {
				h := pullHeader(message.RetryPrefix+group, 0, offset)
				h.Group, h.SysFlag, h.WaitMillis = group, h.SysFlag|header.PullMayWait, 60_000
				reply, err := p.call(newRequest(protocol.PullMessage, h))
				if err != nil {
					return fmt.Errorf("pull retry %d: %w", offset, err)
				}
				peer := 0
				for peer < crowdSize && hasPeersMessage(0, peer, reply) != nil {
					peer++
				}
				if peer == crowdSize || copies[peer] == largeRounds {
					return fmt.Errorf("%w: retry %d is not a message that was sent back", errWrongBytes, offset)
				}
				copies[peer]++
			}
			return nil
		},
	}, err
}
