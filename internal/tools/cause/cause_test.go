package cause

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/protocol"
)

// The recorded incidents have the commonest remarks. These are the servers' others.
func TestRepliesWithOneCodeAreToldApart(t *testing.T) {
	for _, test := range []struct {
		code   protocol.Code
		remark string
		want   Kind
	}{
		{protocol.NoPermission, "User:bob is not found.", AccessRefused},
		{protocol.SystemError, "No accessKey is configured", AccessRefused},
		{protocol.NoPermission, "the broker[10.0.0.1] sending message is forbidden", NoWritableQueue},
		{protocol.NoPermission, "brokerPermission closes this broker to sends", NoWritableQueue},
		{protocol.NoPermission, "subscription group no permission, billing", ReadForbidden},
		{protocol.NoPermission, "group billing has consumeEnable=false", ReadForbidden},
		{protocol.NoPermission, "only the broker writes to topic t", OtherRefusal},
		{protocol.MessageIllegal, "the properties have 40000 bytes, and the limit is 32767", TooLarge},
		{protocol.MessageIllegal, "the message has no body", OtherRefusal},
		{protocol.ServiceNotAvailable, "the message was not stored: write: no space left on device", DiskFull},
		{protocol.ServiceNotAvailable, "only a master serves SEND_MESSAGE", OtherRefusal},
		{protocol.SystemError, "[PC_SYNCHRONIZED]broker busy, start flow control for a while", Overloaded},
		{protocol.SystemError, "in-sync replicas not enough", NotReplicated},
		{protocol.ServiceNotAvailable, "the message may be lost: no majority of the DLedger group had it within 2.5s", NotReplicated},
		{protocol.ServiceNotAvailable, "the message was not stored: this leader has lost touch with a majority of its DLedger group", NotReplicated},
		{protocol.ServiceNotAvailable, "the message may be lost: the leader's disk did not sync it in time", SlowDisk},
		{protocol.FlushDiskTimeout, "", SlowDisk},
		{protocol.SubscriptionGroupNotExist, "", NoGroup},
	} {
		assert.Equal(t, test.want, Refused(OfReply(test.code, test.remark)).Kind, test.remark)
	}
}

func TestEveryRefusalHasItsOwnWordsAndPlace(t *testing.T) {
	for _, r := range refusals {
		assert.Equal(t, r.kind, Refused(r.kind).Kind)
		assert.Contains(t, Kinds(), r.kind)
	}
}

func TestARootComesBeforeItsEffects(t *testing.T) {
	causes := []Cause{Silent("b", "r"), Slow("b"), MissingRoute("t"), Down("b", "1s"), Down("a", "1s")}
	want := []Cause{causes[3], causes[4], causes[2], causes[1], causes[0]}
	Sort(causes)
	assert.Equal(t, want, causes)
}
