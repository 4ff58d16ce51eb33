package handover

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const producerGroup, readerGroup = "producers", "readers"

// connect dials the broker as a producer, whom it may ask about transactions.
func (s *handover) connect() {
	var err error
	s.conn, err = remoting.Dial(s.Context(), s.broker.Addr(), remoting.Config{Dial: s.Wire().Dial},
		remoting.Answer(func(_ *remoting.Conn, req *protocol.Frame) *protocol.Frame {
			if s.Wire().Record(s.broker.Name, true, req); req.Code == protocol.CheckTransactionState {
				s.heard(req.Clone())
			}
			return nil
		}))
	require.NoError(s, err)
	conn := s.conn
	s.Cleanup(func() { _ = conn.Close() })
	s.heartbeat()
}

func (s *handover) heartbeat(consumers ...body.ConsumerData) {
	s.ok(withJSON(protocol.Heartbeat, &body.Heartbeat{ClientID: "story", Producers: []body.ProducerData{{Group: producerGroup}}, Consumers: consumers}))
}

// ask makes a request from the names and values of its fields, in pairs.
func ask(code protocol.Code, pairs ...any) *protocol.Frame {
	var fields protocol.Fields
	for i := 0; i < len(pairs); i += 2 {
		fields = fields.With(fmt.Sprint(pairs[i]), fmt.Sprint(pairs[i+1]))
	}
	return protocol.NewRequest(code, fields, nil)
}

func withJSON(code protocol.Code, content any) *protocol.Frame {
	return protocol.NewRequest(code, nil, fastjson.Marshal(content))
}

func (s *handover) call(req *protocol.Frame) *protocol.Frame {
	reply := s.callOnce(req)
	if !s.onJava() {
		return reply
	}
	return suite.PastJavaRaces(req, reply, func() *protocol.Frame { return s.callOnce(req) })
}

func (s *handover) callOnce(req *protocol.Frame) *protocol.Frame {
	ctx, cancel := context.WithTimeout(s.Context(), suite.Patience)
	defer cancel()
	s.Wire().Record(s.broker.Name, false, req)
	reply, err := s.conn.Call(ctx, req)
	require.NoError(s, err, "%s on %s", req.Code.RequestName(), s.broker.Server().Name())
	s.Wire().Record(s.broker.Name, true, reply)
	return reply
}

func (s *handover) ok(req *protocol.Frame) *protocol.Frame {
	reply := s.call(req)
	require.NoError(s, reply.Err(), "%s on %s in turn %d", req.Code.RequestName(), s.broker.Server().Name(), s.turn)
	return reply
}

func (s *handover) number(reply *protocol.Frame, field string) int64 {
	n, err := strconv.ParseInt(reply.Fields.Get(field), 10, 64)
	require.NoError(s, err, "the field %s", field)
	return n
}

func (s *handover) records(reply *protocol.Frame) []message.Record {
	records, err := message.DecodeAll(reply.Body)
	require.NoError(s, err)
	return records
}

// A receipt is the reply to a send.
type receipt struct {
	header.Half
	recallHandle string
}

// send gives the message a unique id, unless the pairs of properties have one.
func (s *handover) send(topic string, queue int32, text string, properties ...string) receipt {
	h := header.Send{
		ProducerGroup: []byte(producerGroup), Topic: []byte(topic), DefaultTopic: []byte("TBW102"), DefaultQueues: 1,
		Queue: queue, BornTime: time.Now().UnixMilli(),
	}
	p := message.Properties{}.With(message.PropUniqKey, s.Unique("id"))
	for i := 0; i < len(properties); i += 2 {
		p = p.With(properties[i], properties[i+1])
	}
	if h.Properties = p; p.Get(message.PropTransaction) != nil {
		h.SysFlag = int32(message.Prepared)
	}
	reply := s.ok(protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), []byte(text)))
	id, err := message.ParseOffsetID(reply.Fields.Get("msgId"))
	require.NoError(s, err)
	return receipt{header.Half{QueueOffset: s.number(reply, "queueOffset"), LogOffset: id.LogOffset}, reply.Fields.Get("recallHandle")}
}

// pull reads a whole queue, of a topic that need not exist yet. The pairs replace its fields.
func (s *handover) pull(topic string, queue int32, pairs ...any) (all []message.Record) {
	for offset := int64(0); ; {
		reply := s.call(ask(protocol.PullMessage, append([]any{
			"consumerGroup", readerGroup, "topic", topic, "queueId", queue, "queueOffset", offset, "maxMsgNums", 32, "commitOffset", 0,
			"sysFlag", header.PullSubscribes, "suspendTimeoutMillis", 0, "subscription", "*", "subVersion", 0, "expressionType", "TAG",
		}, pairs...)...))
		switch reply.Code {
		case protocol.PullNotFound, protocol.TopicNotExist:
			return all
		case protocol.PullRetryImmediately:
		default:
			require.NoError(s, reply.Err(), "a pull of %s at %d on %s", topic, offset, s.broker.Server().Name())
		}
		all, offset = append(all, s.records(reply)...), s.number(reply, "nextBeginOffset")
	}
}

func (s *handover) createTopic(topic string, read, write int) {
	s.ok(ask(protocol.UpdateAndCreateTopic, "topic", topic, "defaultTopic", "TBW102", "readQueueNums", read, "writeQueueNums", write,
		"perm", 6, "topicFilterType", "SINGLE_TAG", "topicSysFlag", 0, "order", false))
}

// offsetOf returns a group's offset in queue 0, or -1.
func (s *handover) offsetOf(group, topic string) int64 {
	reply := s.call(ask(protocol.QueryConsumerOffset, "consumerGroup", group, "topic", topic, "queueId", 0))
	if reply.Err() != nil {
		return -1
	}
	return s.number(reply, "offset")
}

// hangUp also drops the checks that this server's successor did not send.
func (s *handover) hangUp() {
	_ = s.conn.Close()
	<-s.conn.Done()
	s.latestChecks()
}
