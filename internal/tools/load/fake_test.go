package load

import (
	"bytes"
	"context"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// A fake is a broker that can be made to misbehave.
type fake struct {
	t *testing.T
	// intercept, if set, may answer the nth send in the broker's place.
	intercept func(c *remoting.Conn, n int) (reply *protocol.Frame, taken bool)

	mu     sync.Mutex
	sends  []*protocol.Frame
	queues map[int32][]message.Record
}

// startFake returns options for a small run against the fake.
func startFake(t *testing.T, f *fake) Options {
	f.t, f.queues = t, map[int32][]message.Record{}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := remoting.NewServer(remoting.Config{}, remoting.Answer(f.answer))
	server.Serve(listener)
	t.Cleanup(func() { server.Shutdown(context.Background()) })
	o := BaseCase()
	o.Broker, o.Duration, o.Count, o.Queues, o.Timeout = listener.Addr().String(), 0, 600, 3, time.Minute
	return o
}

func (f *fake) answer(c *remoting.Conn, req *protocol.Frame) *protocol.Frame {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch req.Code {
	case protocol.GetBrokerConfig:
		return protocol.NewResponse(protocol.Success, nil, []byte("listenPort=1\nbrokerName=broker-a\n"))
	case protocol.GetTopicStatsInfo:
		return protocol.NewResponse(protocol.TopicNotExist, nil, nil)
	case protocol.GetAllTopicConfig:
		return protocol.NewResponse(protocol.Success, nil, []byte(`{"topicConfigTable":{}}`))
	case protocol.UpdateAndCreateTopic:
		return protocol.NewResponse(protocol.Success, nil, nil)
	case protocol.PullMessage:
		return f.pull(req)
	}
	f.sends = append(f.sends, req.Clone())
	if f.intercept != nil {
		if reply, taken := f.intercept(c, len(f.sends)); taken {
			return reply
		}
	}
	return f.store(c, f.sends[len(f.sends)-1])
}

func (f *fake) store(c *remoting.Conn, req *protocol.Frame) *protocol.Frame {
	var h header.Send
	assert.NoError(f.t, h.Scan(req.Code, req.Fields))
	first := len(f.queues[h.Queue])
	for rest := req.Body; len(rest) > 0; {
		item, err := message.Item{Body: rest, Properties: h.Properties}, error(nil)
		if rest = nil; h.Batch {
			item, rest, err = message.NextItem(item.Body)
			assert.NoError(f.t, err)
		}
		f.queues[h.Queue] = append(f.queues[h.Queue], message.Record{
			Topic: string(h.Topic), Queue: h.Queue, BornTime: h.BornTime, BornHost: c.RemoteAddr(), StoreHost: c.LocalAddr(),
			Body: bytes.Clone(item.Body), Properties: item.Properties,
		})
	}
	return protocol.NewResponse(protocol.Success, protocol.Fields{}.With("queueOffset", strconv.Itoa(first)), nil)
}

func (f *fake) pull(req *protocol.Frame) *protocol.Frame {
	var h header.Pull
	assert.NoError(f.t, header.Decode(req.Fields, &h))
	code, next := protocol.PullNotFound, h.QueueOffset
	var records []byte
	for queue := f.queues[h.Queue]; next < min(h.QueueOffset+int64(h.MaxCount), int64(len(queue))); next++ {
		queue[next].QueueOffset = next
		code, records = protocol.Success, queue[next].AppendTo(records)
	}
	return protocol.NewResponse(code, protocol.Fields{}.With("nextBeginOffset", strconv.FormatInt(next, 10)), records)
}
