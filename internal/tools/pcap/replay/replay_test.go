package replay_test

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
	"github.com/goddard-mq/goddard/internal/tools/pcap/replay"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const client, broker = "127.0.0.1:40001", "127.0.0.1:1"

func same(n int) []string { return slices.Repeat([]string{"same"}, n) }

func TestOverlappingRequestsGoInTheOrderThatRepliesShow(t *testing.T) {
	t.Parallel()
	l, s := newLive(t), newFixture(t)
	nameServer, b := l.lines(s)
	nameServer.says(l.route("t"))
	first, second := l.send("t", "1"), l.send("t", "2")
	stale, third, all := l.pull("t", "0"), l.send("t", "3"), l.pull("t", "0")
	s.times[second.request] = s.times[first.request]
	b.ask(second)
	b.ask(first)
	b.answer(second)
	b.answer(first)
	b.says(third)
	b.says(stale) // as from a Java whose queue trails its log
	b.says(all)
	verdicts, out := s.verdicts(replay.Options{})
	assert.Equal(t, same(6), verdicts, out)
}

func TestACaptureOfARunningSystem(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	l.send("old", "before the capture")
	l.send("unused", "before the capture")
	l.broker(protocol.UpdateConsumerOffset, "consumerGroup=TOOLS_CONSUMER,topic=old,queueId=0,commitOffset=1", "")
	time.Sleep(2 * time.Millisecond) // or the earliest store time could be that of a message in view
	s := newFixture(t)
	nameServer, b := l.lines(s)
	nameServer.says(l.route("old"), l.route("absent"))
	b.says(l.send("old", "in view"))
	l.send("old", "from a producer out of view")
	b.says(l.send("old", "in view"), l.pull("old", "3"), l.pull("old", "4"), l.pull("old", "1"))
	b.says(l.broker(protocol.QueryConsumerOffset, "consumerGroup=TOOLS_CONSUMER,topic=old,queueId=1", ""),
		l.broker(protocol.GetEarliestMsgStoreTime, "topic=old,queueId=0", ""),
		l.broker(protocol.ViewMessageByID, "topic=old,offset=0", ""))
	nameServer.says(l.call(l.NamesrvAddr(), request(protocol.GetAllTopicListFromNameServer, "", "")))

	verdicts, out := s.verdicts(replay.Options{})
	const earlier = string(replay.EarlierState)
	assert.Equal(t, append(same(6), earlier, "same", earlier, earlier, earlier), verdicts, out)
	assert.Contains(t, out, "topics created on broker-a beforehand: old\ngroups created on broker-a beforehand: g\n")
}

func TestNothingComparableIsAnError(t *testing.T) {
	t.Parallel()
	l, s := newLive(t), newFixture(t)
	l.send("old", "before the capture")
	_, b := l.lines(s)
	b.says(l.pull("old", "0"))
	result, err := s.replay(replay.Options{})
	require.ErrorIs(t, err, replay.ErrNothingComparable)
	assert.Contains(t, text(result, false), "it reads messages of old whose sending is not in the capture")
}

func TestARaceExplainsOnlyWhatItCanReach(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	missing, send, found := l.route("t"), l.send("t", "1"), l.route("t")
	for _, c := range []struct {
		after  time.Duration
		routes []pair
		want   string
	}{
		{0, []pair{missing}, "race"}, {0, []pair{found}, "same"}, {time.Minute, []pair{missing}, "different"},
		{10 * time.Second, []pair{missing, found}, "race"}, {2 * time.Minute, []pair{missing, found}, "different"},
	} {
		s := newFixture(t)
		nameServer, b := l.lines(s)
		nameServer.says(missing)
		b.says(send)
		s.now = s.now.Add(c.after)
		nameServer.says(c.routes...)
		verdicts, out := s.verdicts(replay.Options{Settle: time.Second})
		assert.Equal(t, append(same(2), c.want), verdicts[:3], out)
	}
}

func TestARefusedFeatureDiffersOnce(t *testing.T) {
	t.Parallel()
	l, s := newLive(t), newFixture(t)
	nameServer, b := l.lines(s)
	nameServer.says(l.route("t"))
	b.says(l.send("t", "1"))
	refused := l.send("t", "2")
	refused.request.Fields = refused.request.Fields.With("i", message.PropMultiDispatch+"\x01%LMQ%a\x02")
	b.says(refused, l.send("t", "3"))
	verdicts, out := s.verdicts(replay.Options{})
	assert.Equal(t, append(same(2), "different", "consequence"), verdicts, out)
	assert.Contains(t, out, "[refused: LMQ]")
}

func TestNoCapturedAddressIsDialled(t *testing.T) {
	t.Parallel()
	var traps []*net.TCPListener
	trap := func() string {
		l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		require.NoError(t, err)
		traps = append(traps, l)
		return l.Addr().String()
	}
	nameServerAddr, master, slave := trap(), trap(), trap()
	register := func(code protocol.Code, addr string, id int) pair {
		var r body.Registration
		r.Table.Topics = map[string]body.TopicConfig{"a": body.NewTopicConfig("a", 1, 6), "b": body.NewTopicConfig("b", 1, 6)}
		content, _ := r.Encode(body.Plain)
		return pair{request(code, fmt.Sprintf("clusterName=c,brokerName=b,brokerAddr=%s,haServerAddr=%[1]s,brokerId=%d,enableActingMaster=true", addr, id),
			string(content)), success("")}
	}
	for _, withBroker := range []bool{false, true} {
		s := newFixture(t)
		s.connect(client, nameServerAddr).says(
			pair{request(protocol.UpdateNamesrvConfig, "", "notifyMinBrokerIdChanged=true"), success("")},
			register(protocol.RegisterBroker, slave, 1), register(protocol.RegisterBroker, master, 0), register(protocol.UnregisterBroker, master, 0),
			pair{request(protocol.GetRouteInfoByTopic, "topic=a", ""), success("")})
		if withBroker {
			s.connect(client, master).says(pair{request(protocol.UpdateBrokerConfig, "", "namesrvAddr="+nameServerAddr), success("")})
			s.connect(client, slave).says(pair{request(protocol.GetMaxOffset, "topic=a,queueId=0", ""), success("offset=0")})
		}
		verdicts, out := s.verdicts(replay.Options{Settle: time.Second})
		if withBroker {
			assert.Equal(t, 5, strings.Count(strings.Join(verdicts, " "), "skipped"), out)
			assert.Contains(t, out, "3 the captured brokers' own registrations")
		} else {
			assert.NotContains(t, verdicts, "skipped")
		}
		l := newLive(t)
		_, out = s.verdicts(replay.Options{NameServers: []string{l.NamesrvAddr()}, Settle: time.Second})
		assert.NotContains(t, out, l.BrokerAddr()+"\n")
	}
	for _, l := range traps {
		require.NoError(t, l.SetDeadline(time.Now().Add(10*time.Millisecond)))
		_, err := l.Accept()
		assert.Error(t, err, "%s was dialled", l.Addr())
		assert.NoError(t, l.Close())
	}
}

func TestAGivenGoddardKeepsWhatItHas(t *testing.T) {
	t.Parallel()
	l, s := newLive(t), newFixture(t)
	l.send("old", "before the capture")
	nameServer, b := l.lines(s)
	nameServer.says(l.route("old"))
	b.says(l.send("old", "1"), l.pull("old", "1"), l.broker(protocol.GetBrokerConfig, "", ""))

	given := newLive(t)
	for range 5 {
		given.send("old", "its own")
	}
	verdicts, out := s.verdicts(replay.Options{NameServers: []string{given.NamesrvAddr()}, Brokers: []string{"broker-a=" + given.BrokerAddr()}})
	assert.Equal(t, append(same(3), string(replay.Layout)), verdicts, out)
	assert.NotContains(t, out, "topics created")
	assert.Equal(t, "6", given.pull("old", "0").reply.Fields.Get("maxOffset"))

	for want, opts := range map[string]replay.Options{
		`no master named "z"; it has: broker-a`: {Brokers: []string{"z=" + given.BrokerAddr()}},
		"no captured master is left":            {Brokers: []string{given.BrokerAddr(), given.BrokerAddr()}},
		"it is no broker":                       {Brokers: []string{given.NamesrvAddr()}},
		"not for other servers":                 {Brokers: []string{given.BrokerAddr()}, BrokerConfig: "broker.conf"},
		"no-such.conf":                          {BrokerConfig: "no-such.conf"},
	} {
		_, err := s.replay(opts)
		assert.ErrorContains(t, err, want)
	}
}

func offsetID(addr string, offset int64) string {
	return message.OffsetID{Host: netip.MustParseAddrPort(addr), LogOffset: offset}.String()
}

func TestLaterRequestsTakeTheReplaysValues(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.now = s.now.Add(-24 * time.Hour)
	then := func(d time.Duration) string { return strconv.FormatInt(s.now.Add(d).UnixMilli(), 10) }
	const popped, poppedAgain = "1700000000001", "1800000000002"
	s.connect(client, broker).says(
		pair{request(protocol.SendMessageV2, "b=t,e=0,g="+then(0)+",i=TIMER_DELIVER_MS\x01"+then(time.Hour)+"\x02", "x"),
			success("queueId=0,queueOffset=70,recallHandle=theirs,msgId=" + offsetID(broker, 9000))},
		pair{request(protocol.RecallMessage, "topic=t,recallHandle=theirs", ""), success("")},
		pair{request(protocol.EndTransaction, "commitLogOffset=9000,tranStateTableOffset=70", ""), success("")},
		pair{request(protocol.ConsumerSendMsgBack, "group=g,offset=9000,originMsgId="+offsetID(broker, 9000), ""), success("")},
		pair{request(protocol.PopMessage, "consumerGroup=g,topic=t,queueId=-1,pollTime=0,bornTime="+then(0), ""), success("reviveQid=3,popTime=" + popped)},
		pair{request(protocol.AckMessage, "consumerGroup=g,topic=t,queueId=0,offset=0,extraInfo=0 "+popped+" 60000 3 0 broker-a 0 0", ""), success("")},
		pair{request(protocol.BatchAckMessage, "", `{"acks":[{"pt":`+popped+`,"rq":3}]}`), success("")},
		pair{request(protocol.ConsumerSendMsgBack, "group=g,offset=5", ""), success("")},
	)
	m := newMock(t, func(conn *remoting.Conn, f *protocol.Frame) *protocol.Frame {
		switch f.Code {
		case protocol.SendMessageV2:
			return success("queueId=0,queueOffset=1,recallHandle=ours,msgId=" + offsetID(conn.LocalAddr().String(), 300))
		case protocol.PopMessage:
			return success("reviveQid=5,popTime=" + poppedAgain)
		}
		return success("")
	})
	verdicts, out := s.verdicts(m.options())
	const earlier = string(replay.EarlierState)
	assert.Equal(t, slices.Concat([]string{earlier}, same(6), []string{earlier}), verdicts, out)

	got := m.requests()
	require.Len(t, got, 7, "the last names a message that the replay lacks")
	isAbout := func(want time.Time, text string) {
		millis, err := strconv.ParseInt(text, 10, 64)
		require.NoError(t, err)
		assert.WithinDuration(t, want, time.UnixMilli(millis), 5*time.Minute)
	}
	isAbout(time.Now(), got[0].Fields.Get("g"))
	isAbout(time.Now().Add(time.Hour), string(message.Properties(got[0].Fields.Get("i")).Get("TIMER_DELIVER_MS")))
	assert.Equal(t, "ours", got[1].Fields.Get("recallHandle"))
	assert.Equal(t, "300 1", got[2].Fields.Get("commitLogOffset")+" "+got[2].Fields.Get("tranStateTableOffset"))
	assert.Equal(t, "300 "+offsetID(m.addr, 300), got[3].Fields.Get("offset")+" "+got[3].Fields.Get("originMsgId"))
	isAbout(time.Now(), got[4].Fields.Get("bornTime"))
	assert.Equal(t, "0 "+poppedAgain+" 60000 5 0 broker-a 0 0", got[5].Fields.Get("extraInfo"))
	assert.JSONEq(t, `{"acks":[{"pt":`+poppedAgain+`,"rq":5}]}`, string(got[6].Body))
}

func TestSignedRequestsAreSignedAgainAndMasked(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	signed := request(protocol.SendMessageV2, "b=t\x1b[2J,e=0,g=1700000000000", "x")
	acl.Credentials{AccessKey: "theirs", SecretKey: "their secret", SecurityToken: "their token"}.Sign(signed)
	s.connect(client, broker).says(pair{signed, success("password=hunter2")}, pair{request(protocol.GetAllDelayOffset, "", ""), success("")})
	m := newMock(t, func(*remoting.Conn, *protocol.Frame) *protocol.Frame { return success("password=swordfish") })

	opts := m.options()
	_, out := s.verdicts(opts)
	assert.Contains(t, out, "sent unsigned")
	assert.Contains(t, out, "fields/password: want ***, got ***")
	assert.NotRegexp(t, "hunter2|swordfish|their token|\x1b", out)
	opts.Credentials = &acl.Credentials{AccessKey: "ours", SecretKey: "our secret"}
	s.verdicts(opts)

	got := m.requests()
	require.Len(t, got, 4)
	assert.NotContains(t, string(got[0].AppendTo(nil))+string(got[2].AppendTo(nil)), "their")
	assert.Equal(t, "ours", got[2].Fields.Get(acl.AccessKeyField))
	assert.Equal(t, acl.Signature(got[2], "our secret"), got[2].Fields.Get(acl.SignatureField))
	assert.False(t, acl.IsSigned(got[0]) || acl.IsSigned(got[3]))
}

func TestAServersRequestGetsTheCapturedAnswer(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	consumer, admin := s.connect(client, broker), s.connect("127.0.0.1:40002", broker)
	consumer.says(pair{request(protocol.Heartbeat, "", "{}"), success("")})
	asked := pair{request(protocol.GetConsumerRunningInfo, "consumerGroup=g", ""), success("state=busy")}
	admin.ask(asked)
	consumer.put(record.Server, request(protocol.GetConsumerRunningInfo, "consumerGroup=g", ""))
	consumer.put(record.Client, success("state=busy"))
	admin.answer(asked)

	for _, c := range []struct{ asks, want string }{{"consumerGroup=g", "same"}, {"consumerGroup=g,more=1", "different"}} {
		member := make(chan *remoting.Conn, 1)
		m := newMock(t, func(conn *remoting.Conn, f *protocol.Frame) *protocol.Frame {
			if f.Code == protocol.Heartbeat {
				member <- conn
				return success("")
			}
			conn.Go(f, func(*protocol.Frame) *protocol.Frame {
				reply, _ := (<-member).Call(context.Background(), request(protocol.GetConsumerRunningInfo, c.asks, ""))
				return reply
			})
			return nil
		})
		verdicts, out := s.verdicts(m.options())
		assert.Equal(t, append(same(2), c.want), verdicts, out)
	}
}

func TestLongPollsAndPace(t *testing.T) {
	t.Parallel()
	const hold = 400 * time.Millisecond
	s := newFixture(t)
	empty := func() *protocol.Frame {
		return protocol.NewResponse(protocol.PullNotFound, fields("nextBeginOffset=0,minOffset=0,maxOffset=0"), nil)
	}
	poll := pair{request(protocol.PullMessage, "consumerGroup=g,topic=t,queueId=0,queueOffset=0,sysFlag=2,suspendTimeoutMillis=3600000", ""), empty()}
	b := s.connect(client, broker)
	b.ask(poll)
	s.now = s.now.Add(hold)
	b.answer(poll)

	m := newMock(t, func(*remoting.Conn, *protocol.Frame) *protocol.Frame { return empty() })
	verdicts, _ := s.verdicts(m.options())
	assert.Equal(t, same(1), verdicts)
	assert.Equal(t, "0", m.requests()[0].Fields.Get("sysFlag"), "a poll that will only run out is not held")

	opts, began := m.options(), time.Now()
	opts.Pace = true
	s.verdicts(opts)
	assert.GreaterOrEqual(t, time.Since(began), hold)
	assert.Equal(t, "2", m.requests()[1].Fields.Get("sysFlag"))
}

func TestAServerThatDoesNotHoldAPollDiffers(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	const rest = "nextBeginOffset=1,minOffset=0,maxOffset=1"
	poll := pair{request(protocol.PullMessage, "consumerGroup=g,topic=t,queueId=0,queueOffset=0,sysFlag=2,suspendTimeoutMillis=200000", ""), success(rest)}
	b := s.connect(client, broker)
	b.ask(poll)
	s.now = s.now.Add(2 * time.Minute)
	b.says(pair{request(protocol.SendMessageV2, "b=t,e=0", "x"), success("queueOffset=0,msgId=" + offsetID(broker, 0))})
	b.answer(poll)
	m := newMock(t, func(conn *remoting.Conn, f *protocol.Frame) *protocol.Frame {
		if f.Code == protocol.PullMessage {
			return protocol.NewResponse(protocol.PullNotFound, nil, nil)
		}
		return success("queueOffset=0,msgId=" + offsetID(conn.LocalAddr().String(), 0))
	})
	verdicts, out := s.verdicts(m.options())
	assert.Equal(t, []string{"different", "same"}, verdicts, out)
	assert.Contains(t, out, "held: want 2m0")
}

func TestSilenceAndAHangUpDiffer(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.connect(client, broker).says(pair{request(protocol.GetMinOffset, "k=close", ""), success("")}, pair{request(protocol.GetMinOffset, "", ""), success("")})
	m := newMock(t, func(conn *remoting.Conn, f *protocol.Frame) *protocol.Frame {
		if f.Fields.Get("k") != "" {
			_ = conn.Close()
		}
		return success("")
	})
	verdicts, out := s.verdicts(m.options())
	assert.Equal(t, []string{"different", "same"}, verdicts, out)
	assert.Contains(t, out, "code: want 0, got closed")

	ctx, cancel := context.WithCancel(t.Context())
	m = newMock(t, func(*remoting.Conn, *protocol.Frame) *protocol.Frame { cancel(); return nil })
	_, err := replay.Run(ctx, read(t, s.pcap.Bytes()), m.options())
	assert.ErrorIs(t, err, context.Canceled)
}

func TestAPullThatMetColdDataIsMadeAgain(t *testing.T) {
	t.Parallel()
	stored := func(n int) *protocol.Frame {
		reply := success(fmt.Sprintf("nextBeginOffset=%d,maxOffset=2", n))
		for i := range int64(n) {
			reply.Body = (&message.Record{Topic: "t", QueueOffset: i, LogOffset: 100 * i, Properties: []byte("REAL_TOPIC\x01t\x02")}).AppendTo(reply.Body)
		}
		return reply
	}
	s := newFixture(t)
	s.connect(client, broker).says(
		pair{request(protocol.GetTopicConfig, "topic=t", ""), protocol.NewResponse(protocol.TopicNotExist, nil, nil)},
		pair{request(protocol.PullMessage, "consumerGroup=g,topic=t,queueId=0,queueOffset=0,sysFlag=0", ""), stored(2)})
	for warmed, want := range map[int]string{2: "same", 1: "different"} {
		inMemory := 1
		m := newMock(t, func(_ *remoting.Conn, f *protocol.Frame) *protocol.Frame {
			if f.Code == protocol.GetTopicConfig {
				return protocol.NewResponse(protocol.TopicNotExist, nil, nil)
			}
			if f.Fields.Get("queueOffset") == "1" {
				inMemory = warmed
			}
			return stored(inMemory)
		})
		verdicts, out := s.verdicts(m.options())
		assert.Equal(t, []string{"same", want}, verdicts, out)
	}
}
