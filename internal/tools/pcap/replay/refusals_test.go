package replay_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
	"github.com/goddard-mq/goddard/internal/tools/pcap/replay"
	"github.com/goddard-mq/goddard/protocol"
)

func refusal(code protocol.Code, remark string) *protocol.Frame {
	return protocol.ErrorResponse(&protocol.Error{Code: code, Remark: remark})
}

// quick keeps a replay from waiting long for a difference to go away.
var quick = replay.Options{Settle: 50 * time.Millisecond}

func TestARefusedSendIsSetAsideAndNotStored(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	missing, first, second, all := l.route("t"), l.send("t", "1"), l.send("t", "2"), l.pull("t", "0")
	for _, c := range []struct {
		code   protocol.Code
		remark string
		want   replay.Cause
	}{
		{protocol.SystemError, `access denied: account "ann" has no PUB permission on topic "t"`, replay.Access},
		{protocol.NoPermission, "access denied: the request has no AccessKey", replay.Access},
		{protocol.SystemError, "org.apache.rocketmq.acl.common.AclException: No acl config for ann", replay.Access},
		{protocol.NoPermission, "User:ann has no permission to access Topic:t from 127.0.0.1, no matched policies.", replay.Access},
		{protocol.NoPermission, "User:ann is not found.", replay.Access},
		{protocol.NoPermission, "check signature failed.", replay.Access},
		{protocol.SystemBusy, "[TIMEOUT_CLEAN_QUEUE]broker busy", replay.Load},
		{protocol.SystemError, "[PC_SYNCHRONIZED]broker busy", replay.Load},
		{protocol.ServiceNotAvailable, "the message was not stored: the disk is full", replay.Load},
		{protocol.ServiceNotAvailable, "service not available now", replay.Load},
		{protocol.GoAway, "", replay.Outage},
		{protocol.ServiceNotAvailable, "only a master serves SEND_MESSAGE_V2", replay.Layout},
		{protocol.ServiceNotAvailable, "the message was not stored: this leader has lost touch with a majority of its DLedger group", replay.Layout},
		{protocol.ServiceNotAvailable, "the message may be lost: the log was cut back", replay.Layout},
	} {
		s := l.fixture()
		nameServer, b := l.lines(s)
		nameServer.says(missing)
		b.says(first, pair{sendRequest("t", "refused"), refusal(c.code, c.remark)}, second, all)
		verdicts, out := s.verdicts(quick)
		assert.Equal(t, []string{"same", "same", string(c.want), "same", "same"}, verdicts, "%s: %s", c.remark, out)
	}
}

func TestACaptureOfRefusalsAloneIsNoError(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.connect(client, broker).says(
		pair{sendRequest("t", "1"), refusal(protocol.NoPermission, "username cannot be null.")},
		pair{request(protocol.AuthListUser, "", ""), success("")})
	verdicts, out := s.verdicts(quick)
	assert.Equal(t, slices.Repeat([]string{string(replay.Access)}, 2), verdicts, out)
	assert.Contains(t, out, "access control refused it, and a replay runs without")
}

func TestOtherRefusalsAreCompared(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	writeOnly := l.broker(protocol.UpdateAndCreateTopic, "topic=t,readQueueNums=1,writeQueueNums=1,perm=2,topicFilterType=SINGLE_TAG", "")
	stored, denied := l.send("t", "1"), l.pull("t", "0")
	require.Equal(t, protocol.NoPermission, denied.reply.Code)
	s := l.fixture()
	_, b := l.lines(s)
	b.says(writeOnly, stored, denied,
		pair{sendRequest("t", "2"), refusal(protocol.NoPermission, "the topic[t] sending message is forbidden")},
		pair{sendRequest("t", "3"), refusal(protocol.SystemError, `the filter "access denied: x" is wrong`)},
		pair{sendRequest("t", "4"), refusal(protocol.ServiceNotAvailable, "for no reason")})
	verdicts, out := s.verdicts(quick)
	assert.Equal(t, append(same(3), "different", "different", "different"), verdicts, out)
}

func TestAOneWaySendWithoutTheRightIsLeftOut(t *testing.T) {
	t.Parallel()
	l, s := newLive(t), newFixture(t)
	nameServer, b := l.lines(s)
	nameServer.says(l.route("t"))
	stored, all := l.send("t", "1"), l.pull("t", "0")
	denied, oneWay := sendRequest("t", "2"), sendRequest("t", "3")
	denied.Fields, oneWay.Fields = denied.Fields.With("AccessKey", "ann"), oneWay.Fields.With("AccessKey", "ann")
	oneWay.Flag |= protocol.FlagOneWay
	b.says(stored, pair{denied, refusal(protocol.NoPermission, "User:ann is disabled.")})
	b.put(record.Client, oneWay)
	b.says(all)
	verdicts, out := s.verdicts(quick)
	assert.Equal(t, []string{"same", "same", string(replay.Access), "skipped", "same"}, verdicts, out)
}

func TestASendThatWasNotConfirmedInTimeIsOtherwiseCompared(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	stored := l.send("t", "1")
	for _, c := range []struct {
		code         protocol.Code
		region, want string
	}{
		{protocol.FlushDiskTimeout, "DefaultRegion", string(replay.Load)},
		{protocol.SlaveNotAvailable, "DefaultRegion", string(replay.Layout)},
		{protocol.FlushSlaveTimeout, "elsewhere", "different"},
	} {
		s, reply := l.fixture(), stored.reply.Clone()
		reply.Code, reply.Fields = c.code, reply.Fields.With("MSG_REGION", c.region)
		nameServer, b := l.lines(s)
		b.says(pair{stored.request, reply})
		nameServer.says(l.route("t"))
		verdicts, out := s.verdicts(replay.Options{})
		assert.Equal(t, []string{c.want, "same"}, verdicts, out)
	}
}
