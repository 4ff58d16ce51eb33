package replay_test

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
	"github.com/goddard-mq/goddard/internal/tools/pcap/replay"
	"github.com/goddard-mq/goddard/protocol"
)

const outage = string(replay.Outage)

// endedBy closes a connection, one side first.
func (l line) endedBy(side record.Side) {
	l.now = l.now.Add(time.Microsecond)
	l.stream.Close(l.now, side)
	l.stream.Close(l.now, 1-side)
}

// Each case is a reply that only an outage explains. It must differ if it was the client that
// closed the connection, since nothing in the capture then shows one.
func TestWhatABrokerLosesInAnOutage(t *testing.T) {
	t.Parallel()
	const offset = "consumerGroup=g,topic=t,queueId=0"
	lock := func(client string) string {
		return `{"consumerGroup":"g","clientId":"` + client + `","mqSet":[{"brokerName":"broker-a","queueId":0,"topic":"t"}]}`
	}
	l := newLive(t)
	missing, before := l.route("t"), []pair{l.send("t", "1"), l.send("t", "2"), l.pull("t", "0")}
	commit := func(at string) pair { return l.broker(protocol.UpdateConsumerOffset, offset+",commitOffset="+at, "") }
	query := func() pair { return l.broker(protocol.QueryConsumerOffset, offset, "") }
	before = append(before, commit("0"))
	behind, last, ahead := query(), commit("1"), query()
	ahead.reply.Fields = ahead.reply.Fields.With("offset", "2")
	locked := l.broker(protocol.LockBatchMQ, "", lock("one"))
	relocked := pair{request(protocol.LockBatchMQ, "", lock("two")), locked.reply.Clone()}
	before = append(before, last, locked)

	for name, c := range map[string]struct {
		route, after []pair
		want         string
	}{
		"its place in the routes":    {route: []pair{missing}, want: outage},
		"its last commit":            {after: []pair{behind}, want: outage},
		"its locks":                  {after: []pair{relocked}, want: "same"},
		"no commit that came later":  {after: []pair{last, behind}, want: "different"},
		"nothing that moves a group": {after: []pair{ahead}, want: "different"},
	} {
		for side, want := range map[record.Side]string{record.Server: c.want, record.Client: "different"} {
			s := l.fixture()
			nameServer, b := l.lines(s)
			nameServer.says(missing)
			b.says(before...)
			s.now = s.now.Add(10 * time.Second)
			b.endedBy(side)
			nameServer.endedBy(record.Client)
			s.connect("127.0.0.1:40002", l.NamesrvAddr()).says(c.route...)
			s.connect("127.0.0.1:40003", l.BrokerAddr()).says(c.after...)
			verdicts, out := s.verdicts(quick)
			assert.Equal(t, want, verdicts[len(verdicts)-1], "%s, closed by side %d: %s", name, side, out)
		}
	}
}

func TestOneClosedConnectionIsNoOutage(t *testing.T) {
	t.Parallel()
	l, s := newLive(t), newFixture(t)
	nameServer, b := l.lines(s)
	missing := l.route("t")
	nameServer.says(missing)
	b.says(l.send("t", "1"))
	s.now = s.now.Add(10 * time.Second)
	other := s.connect("127.0.0.1:40002", l.BrokerAddr())
	other.says(l.pull("t", "1"))
	other.endedBy(record.Server)
	b.says(l.pull("t", "1"))
	nameServer.says(missing)
	verdicts, out := s.verdicts(quick)
	assert.Equal(t, append(same(4), "different"), verdicts, out)
}

func TestTheHeldPullOfAStoppingBrokerStillCommits(t *testing.T) {
	t.Parallel()
	l, s := newLive(t), newFixture(t)
	nameServer, b := l.lines(s)
	nameServer.says(l.route("t"))
	b.says(l.send("t", "1"))
	held := l.broker(protocol.PullMessage, "consumerGroup=g,topic=t,queueId=0,maxMsgNums=32,sysFlag=5,commitOffset=1,"+
		"suspendTimeoutMillis=20000,subscription=*,subVersion=0,queueOffset=1", "")
	held.request.Fields, held.reply = held.request.Fields.With("sysFlag", "7"), refusal(protocol.ServiceNotAvailable, "the broker is stopping")
	b.says(held, l.broker(protocol.QueryConsumerOffset, "consumerGroup=g,topic=t,queueId=0", ""))
	verdicts, out := s.verdicts(quick)
	assert.Equal(t, []string{"same", "same", outage, "same"}, verdicts, out)
}

func TestASendThatWasNeverAnsweredIsMadeOnlyIfItWasStored(t *testing.T) {
	t.Parallel()
	for wasStored, want := range map[bool]string{true: string(replay.Sent), false: "skipped"} {
		l, s := newLive(t), newFixture(t)
		nameServer, b := l.lines(s)
		nameServer.says(l.route("t"))
		b.says(l.send("t", "1"))
		if wasStored {
			l.send("t", "unanswered")
		}
		b.ask(pair{request: sendRequest("t", "unanswered")})
		b.endedBy(record.Server)
		s.connect("127.0.0.1:40002", l.BrokerAddr()).says(l.send("t", "2"))
		verdicts, out := s.verdicts(quick)
		assert.Equal(t, []string{"same", "same", want, "same"}, verdicts, out)
	}
}

func TestASendThatTheBrokerLostIsLeftOut(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	missing, first, second, all := l.route("t"), l.send("t", "1"), l.send("t", "2"), l.pull("t", "0")
	lost := pair{sendRequest("t", "lost"), second.reply.Clone()}
	for side, want := range map[record.Side]string{record.Server: "same same outage same same", record.Client: "same same same different"} {
		s := l.fixture()
		nameServer, b := l.lines(s)
		nameServer.says(missing)
		b.says(first)
		other := s.connect("127.0.0.1:40002", l.BrokerAddr())
		b.endedBy(record.Client)
		other.says(lost)
		other.endedBy(side)
		_, b = l.lines(s)
		b.says(second, all)
		verdicts, out := s.verdicts(quick)
		assert.Regexp(t, "^"+want, strings.Join(verdicts, " "), out)
	}
}

func TestTheReplaysBrokerFollowsAChangeOfMaster(t *testing.T) {
	t.Parallel()
	l, s := newLive(t), newFixture(t)
	const replica = "127.0.0.1:5"
	beat := l.broker(protocol.Heartbeat, "", `{"clientID":"one","consumerDataSet":[{"groupName":"g","messageModel":"BROADCASTING"}]}`)
	members := l.broker(protocol.GetConsumerListByGroup, "consumerGroup=g", "")
	first, second, template := l.send("t", "1"), l.send("t", "2"), l.route("t")
	route := func(master, slave string) pair {
		reply := template.reply.Clone()
		reply.Body = bytes.Replace(reply.Body, fmt.Appendf(nil, "%q", l.BrokerAddr()), fmt.Appendf(nil, `%q,"1":%q`, master, slave), 1)
		return pair{template.request.Clone(), reply}
	}
	nameServer, old := l.lines(s)
	next := s.connect("127.0.0.1:40002", replica)
	nameServer.says(route(l.BrokerAddr(), replica))
	old.says(beat, first)
	next.says(beat, pair{sendRequest("t", "early"), refusal(protocol.SystemBusy, "[REJECTREQUEST]system busy")})
	nameServer.says(route(replica, l.BrokerAddr()))
	next.says(second, members)
	old.says(members)
	verdicts, out := s.verdicts(quick)
	const layout = string(replay.Layout)
	assert.Equal(t, []string{layout, "same", "same", "skipped", "skipped", layout, "same", "same", "skipped"}, verdicts, out)
}

func TestAStalledConnectionLeavesItsGroupsMembersInDoubt(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	missing := l.route("%RETRY%g")
	beat := l.broker(protocol.Heartbeat, "", `{"clientID":"one","consumerDataSet":[{"groupName":"g","messageModel":"BROADCASTING",`+
		`"subscriptionDataSet":[{"topic":"t","subString":"*"}]}]}`)
	members := l.broker(protocol.GetConsumerListByGroup, "consumerGroup=g", "")
	unsubscribed := pair{
		request(protocol.PullMessage, "consumerGroup=g,topic=t,queueId=0,queueOffset=0,maxMsgNums=1,sysFlag=0,commitOffset=0,suspendTimeoutMillis=0,subVersion=0", ""),
		protocol.NewResponse(protocol.SubscriptionNotExist, nil, nil),
	}
	sent := l.send("t", "m")
	for stalls, want := range map[bool]string{true: outage, false: "different"} {
		s := l.fixture()
		nameServer, first := l.lines(s)
		nameServer.says(missing)
		first.says(sent, beat)
		if stalls {
			first.ask(pair{request: members.request.Clone()})
		}
		s.now = s.now.Add(time.Minute)
		second := s.connect("127.0.0.1:40002", l.BrokerAddr())
		second.says(beat)
		s.now = s.now.Add(10 * time.Second)
		second.says(members, unsubscribed) // The broker has given the first connection up.
		verdicts, out := s.verdicts(quick)
		assert.Equal(t, []string{want, want}, verdicts[len(verdicts)-2:], out)
	}
}

func TestAGroupWhoseMasterIsDownThroughoutHasNoStandIn(t *testing.T) {
	t.Parallel()
	l, s := newLive(t), newFixture(t)
	route := l.route("TBW102")
	route.reply.Body = bytes.Replace(route.reply.Body, []byte(`{"0":`), []byte(`{"1":`), 1)
	nameServer, _ := l.lines(s)
	nameServer.says(route, l.route("absent"))
	verdicts, out := s.verdicts(quick)
	assert.Equal(t, []string{string(replay.Layout), "explained"}, verdicts, out)
}

func TestTheServersThatAConfigNamesAreNotDialled(t *testing.T) {
	t.Parallel()
	trap, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer func() { _ = trap.Close() }()
	l, s := newLive(t), newFixture(t)
	_, b := l.lines(s)
	b.says(l.send("t", "1"))
	for _, settings := range []string{
		"enableControllerMode=true\nbrokerId=-1\nbrokerRole=SLAVE\ncontrollerAddr=%s\n",
		"brokerId=1\nbrokerRole=SLAVE\nhaMasterAddress=%s\n",
		"brokerRole=SYNC_MASTER\ntotalReplicas=2\ninSyncReplicas=2\nnamesrvAddr=%s\n",
	} {
		path := filepath.Join(t.TempDir(), "broker.conf")
		require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, settings, trap.Addr()), 0o600))
		verdicts, out := s.verdicts(replay.Options{BrokerConfig: path})
		assert.Equal(t, same(1), verdicts, out)
	}
	require.NoError(t, trap.SetDeadline(time.Now().Add(10*time.Millisecond)))
	_, err = trap.Accept()
	assert.Error(t, err, "it was dialled")
}

func TestAChangeThatWasNeverAnsweredExplainsOnlyItsOwnRow(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	const settings = ",writeQueueNums=1,perm=6,topicFilterType=SINGLE_TAG,readQueueNums="
	create := func(topic string) pair {
		return l.broker(protocol.UpdateAndCreateTopic, "topic="+topic+settings+"1", "")
	}
	before, read := []pair{create("t"), create("u")}, l.broker(protocol.GetTopicConfig, "topic=t", "")
	for topic, want := range map[string]string{"t": outage, "u": "different"} {
		s := l.fixture()
		_, b := l.lines(s)
		b.says(before...)
		b.says(pair{request(protocol.UpdateAndCreateTopic, "topic=t"+settings+"3", ""), before[0].reply.Clone()})
		b.ask(pair{request: request(protocol.UpdateAndCreateTopic, "topic="+topic+settings+"2", "")})
		b.endedBy(record.Server)
		s.now = s.now.Add(time.Minute)
		s.connect("127.0.0.1:40002", l.BrokerAddr()).says(read)
		verdicts, out := s.verdicts(quick)
		assert.Equal(t, want, verdicts[4], out)
	}
}

// A dial fails while a send is under way, and a later request overtakes that send.
func TestASendThatWasOvertakenInAnOutageIsNotLost(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	missing, first := l.route("t"), l.send("t", "1")
	pull, overtaking, slow := l.pull("t", "0"), l.send("t", "2"), l.send("t", "3")
	for name, c := range map[string]struct {
		to    string
		later []pair
	}{
		"by a send":                     {l.BrokerAddr(), []pair{overtaking}},
		"by a pull":                     {l.BrokerAddr(), []pair{pull, overtaking}},
		"at a broker that passes it on": {"127.0.0.1:5", []pair{pull, overtaking}},
	} {
		s := l.fixture()
		nameServer, b := l.lines(s)
		nameServer.says(missing)
		b.says(first)
		sender := s.connect("127.0.0.1:40002", c.to)
		sender.ask(slow)
		s.file.Fail(s.now, netip.MustParseAddrPort("127.0.0.1:40003"), 0, &net.OpError{
			Addr: net.TCPAddrFromAddrPort(netip.MustParseAddrPort(l.BrokerAddr())), Err: syscall.ECONNREFUSED,
		})
		s.now = time.Now()
		s.connect("127.0.0.1:40004", l.BrokerAddr()).says(c.later...)
		sender.answer(slow)
		verdicts, out := s.verdicts(quick)
		assert.Equal(t, same(3+len(c.later)), verdicts, "%s: %s", name, out)
	}
}
