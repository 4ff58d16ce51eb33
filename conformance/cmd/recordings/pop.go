package main

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// These scenarios speak as a proxy does, since Java's client never pops in order,
// peeks or asks for notifications, and takes 10 s to fail a message.

func request(code protocol.Code, fields ...string) *protocol.Frame {
	f := protocol.NewRequest(code, nil, nil)
	for _, field := range fields {
		name, value, _ := strings.Cut(field, "=")
		f.Fields = f.Fields.With(name, value)
	}
	return f
}

// A popper is a group that pops a topic of one queue.
type popper struct {
	*suite.T
	topic *suite.Topic
	group string
}

func newPopper(t *suite.T, messages int) popper {
	p := popper{t, t.Topic(1), t.Unique("group")}
	create := request(protocol.UpdateAndCreateSubscriptionGroup)
	create.Body = fmt.Appendf(nil, `{"groupName":%q}`, p.group)
	p.ok(create)
	producer := t.Producer()
	producer.Send(p.topic.Messages(messages)...)
	producer.Close()
	p.awaitEnd(p.topic.Name, messages)
	return p
}

func (p popper) ok(request *protocol.Frame) *protocol.Frame {
	reply, err := p.Call(p.Cluster().Broker(), request)
	require.NoError(p.T, err, request.Name())
	return reply
}

func (p popper) awaitEnd(topic string, end int) {
	p.Eventually("the messages of "+topic, func() error {
		if got := p.ok(request(protocol.GetMaxOffset, "topic="+topic, "queueId=0")).Fields.Get("offset"); got != strconv.Itoa(end) {
			return fmt.Errorf("there are %s", got)
		}
		return nil
	})
}

func (p popper) about(code protocol.Code, fields ...string) *protocol.Frame {
	return request(code, append([]string{"consumerGroup=" + p.group, "topic=" + p.topic.Name, "queueId=0"}, fields...)...)
}

// take is a pop, a peek or a notification.
func (p popper) take(code protocol.Code, fields ...string) *protocol.Frame {
	return p.about(code, append([]string{
		"maxMsgNums=32", "invisibleTime=600000", "pollTime=0", fmt.Sprint("bornTime=", time.Now().UnixMilli()), "initMode=0", "order=false",
	}, fields...)...)
}

// handle names a message of a pop that began at start. retry is 1 or 2 for the spellings of a retry topic.
func (p popper) handle(code protocol.Code, popped *protocol.Frame, start, offset, retry int, fields ...string) *protocol.Frame {
	f := popped.Fields
	return p.about(code, append([]string{fmt.Sprint("offset=", offset), fmt.Sprintf("extraInfo=%d %s %s %s %d broker-a 0 %d",
		start, f.Get("popTime"), f.Get("invisibleTime"), f.Get("reviveQid"), retry, offset)}, fields...)...)
}

// popRevival acknowledges one message alone and one in a batch, and lets the third come back.
func popRevival(t *suite.T, spelling int) {
	p := newPopper(t, 3)
	popped := p.ok(p.take(protocol.PopMessage))
	p.ok(p.handle(protocol.AckMessage, popped, 0, 0, 0))
	batch := request(protocol.BatchAckMessage)
	batch.Body = fmt.Appendf(nil, `{"acks":[{"b":%q,"c":%q,"it":600000,"pt":%s,"q":0,"r":"0","rq":%s,"so":0,"t":%q}],"brokerName":"broker-a"}`,
		base64.StdEncoding.EncodeToString([]byte{0b10}), p.group, popped.Fields.Get("popTime"), popped.Fields.Get("reviveQid"), p.topic.Name)
	p.ok(batch)
	p.ok(p.handle(protocol.ChangeMessageInvisibleTime, popped, 0, 2, 0, "invisibleTime=100"))

	retry := message.RetryPrefix + p.group + map[int]string{1: "_", 2: "+"}[spelling] + p.topic.Name
	if spelling == 2 { // under which Java 5.5.0 left a waiting pop to run out
		time.Sleep(8 * time.Second) // so that few polls are recorded
		p.awaitEnd(retry, 1)
	}
	again := p.ok(p.take(protocol.PopMessage, "queueId=-1", "pollTime=50000"))
	records, err := message.DecodeAll(again.Body)
	require.NoError(t, err)
	require.Len(t, records, 1)
	p.awaitEnd(retry, 1)
	p.ok(p.handle(protocol.AckMessage, again, 0, 0, spelling, "topic="+retry))
}

func popOrdered(t *suite.T) {
	p := newPopper(t, 3)
	next := func() *protocol.Frame { return p.take(protocol.PopMessage, "order=true", "maxMsgNums=2") }
	first := p.ok(next())
	held, _ := t.Call(t.Cluster().Broker(), next())
	require.NotNil(t, held)
	require.Equal(t, protocol.PollingTimeout, held.Code)
	p.ok(p.handle(protocol.AckMessage, first, 0, 0, 0))
	p.ok(p.handle(protocol.AckMessage, first, 0, 1, 0))
	p.ok(p.handle(protocol.AckMessage, p.ok(next()), 2, 2, 0))
	p.ok(p.about(protocol.QueryConsumerOffset))
}

// popWatching looks without taking, and then waits for a tag.
func popWatching(t *suite.T) {
	p := newPopper(t, 2)
	p.ok(p.take(protocol.PeekMessage))
	require.Equal(t, "true", p.ok(p.take(protocol.Notification)).Fields.Get("hasMsg"))
	p.ok(p.take(protocol.PopMessage))
	require.Equal(t, "false", p.ok(p.take(protocol.Notification)).Fields.Get("hasMsg"))

	woken := t.Go(func() { p.ok(p.take(protocol.PopMessage, "pollTime=50000", "expType=TAG", "exp=red")) })
	t.Eventually("the pop to be held", func() error {
		if n := p.ok(p.about(protocol.PollingInfo)).Fields.Get("pollingNum"); n != "1" {
			return fmt.Errorf("%s are", n)
		}
		return nil
	})
	red := p.topic.Message("wanted")
	red.Tag = "red"
	t.Producer().Send(red)
	<-woken
}
