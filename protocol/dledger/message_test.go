package dledger

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

func TestAbsentMembersReadAsOnJava(t *testing.T) {
	head := Head{Term: -1, Code: OK}
	for got, want := range map[any]any{
		new(Head): &head, new(Vote): &Vote{Head: head, LastIndex: -1, LastTerm: -1}, new(VoteReply): &VoteReply{Head: head},
		new(Heartbeat): &Heartbeat{Head: head}, new(HeartbeatReply): &HeartbeatReply{Head: head}, new(Transfer): &Transfer{Head: head},
		new(MetadataReply): &MetadataReply{Head: head}, new(PushReply): &PushReply{Head: head},
	} {
		require.NoError(t, fastjson.Unmarshal([]byte(`{"later":[1]}`), got))
		assert.Equal(t, want, got)
	}
}

func TestZerosThatJavaWouldMisreadAreWritten(t *testing.T) {
	assert.JSONEq(t, `{"term":0,"code":0,"ledgerEndIndex":0,"ledgerEndTerm":0}`, string(Request(RequestVote, &Vote{}).Body))
	assert.JSONEq(t, `{"term":0,"code":0,"takeLeadershipLedgerIndex":0}`, string(Request(TransferLeadership, &Transfer{}).Body))
	assert.JSONEq(t, `{"term":0,"code":0,"index":0,"count":0,"beginIndex":0,"endIndex":0}`, string(Reply(&PushReply{Index: new(int64(0))}).Body))
	assert.JSONEq(t, `{"term":0,"code":0,"type":"COMMIT","commitIndex":0}`, string((&Push{Type: Commit}).AppendTo(nil)))
}

func TestCodesHaveNames(t *testing.T) {
	assert.Equal(t, []protocol.Code{GetMetadata, ClientAppend, ClientGet, RequestVote, SendHeartbeat, Pull, PushEntries, TransferLeadership},
		protocol.DLedgerCodes())
	assert.Equal(t, "DLEDGER_PUSH", PushEntries.RequestName())
	assert.NotContains(t, protocol.RequestCodes(), PushEntries)
	assert.Equal(t, []string{"INCONSISTENT_STATE", "999"}, []string{InconsistentState.String(), Code(999).String()})
}

// FuzzMessage checks that whatever is read is the same after it has been written and read again.
func FuzzMessage(f *testing.F) {
	for _, s := range javaSamples(f) {
		if !s.isPush() {
			f.Add(uint16(s.code), s.isReply, s.body)
		}
	}
	f.Fuzz(func(t *testing.T, code uint16, isReply bool, data []byte) {
		first, second := newMessage(protocol.Code(code), isReply), newMessage(protocol.Code(code), isReply)
		if first == nil || fastjson.Unmarshal(data, first) != nil {
			return
		}
		written := fastjson.Marshal(first)
		require.NoError(t, fastjson.Unmarshal(written, second), "%s", written)
		require.Equal(t, string(written), string(fastjson.Marshal(second)))
	})
}
