package dledger

import (
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
)

// A sample is a body that Java sent. internal/tools/pcap/testdata has the captures, and says how to renew the samples.
type sample struct {
	capture string
	code    protocol.Code
	isReply bool
	body    []byte
}

func (s sample) isPush() bool { return s.code == PushEntries && !s.isReply }

func javaSamples(t testing.TB) (all []sample) {
	text, err := os.ReadFile("testdata/java.txt")
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		words := strings.SplitN(strings.TrimSpace(line), " ", 4)
		code, err := strconv.Atoi(words[1])
		require.NoError(t, err)
		all = append(all, sample{words[0], protocol.Code(code), words[2] == "reply", []byte(words[3])})
	}
	return all
}

// newMessage returns what a body other than a push is read into.
func newMessage(code protocol.Code, isReply bool) any {
	pair := map[protocol.Code][2]any{
		GetMetadata: {new(Head), new(MetadataReply)}, RequestVote: {new(Vote), new(VoteReply)}, SendHeartbeat: {new(Heartbeat), new(HeartbeatReply)},
		PushEntries: {nil, new(PushReply)}, TransferLeadership: {new(Transfer), new(Head)},
	}[code]
	if isReply {
		return pair[1]
	}
	return pair[0]
}

func members(t testing.TB, body []byte) (tree map[string]any) {
	require.NoError(t, json.Unmarshal(body, &tree), "%s", body)
	return tree
}

func TestJavasMessagesAreWrittenBackWithJavasMembers(t *testing.T) {
	kinds := map[string]bool{}
	for _, s := range javaSamples(t) {
		if s.isPush() {
			continue
		}
		m := newMessage(s.code, s.isReply)
		require.NoError(t, fastjson.Unmarshal(s.body, m), "%s", s.body)
		assert.JSONEq(t, string(s.body), string(fastjson.Marshal(m)))
		kinds[s.code.RequestName()+strconv.FormatBool(s.isReply)] = true
	}
	assert.Len(t, kinds, 8, "three requests and five replies")
}

func TestJavasPushesAreWrittenBackWithJavasMembers(t *testing.T) {
	forms := map[string]bool{}
	for _, s := range javaSamples(t) {
		if !s.isPush() {
			continue
		}
		push, err := DecodePush(s.body)
		require.NoError(t, err, "%s", s.body)
		java := members(t, s.body)
		assert.Equal(t, java["batch"], push.Batch)
		assert.EqualValues(t, java["count"], push.Entries.Count())
		if len(push.Entries) > 0 {
			assert.EqualValues(t, java["firstEntryIndex"], push.Entries.First().Index())
			assert.EqualValues(t, java["lastEntryIndex"], push.Entries.Last().Index())
		}
		// Java works these out from the entries, and reads none of them.
		for _, name := range []string{"batch", "count", "firstEntryIndex", "lastEntryIndex", "totalSize"} {
			delete(java, name)
		}
		if !push.Batch {
			assert.Empty(t, java["batchEntry"])
			delete(java, "batchEntry")
		}
		assert.Equal(t, java, members(t, push.AppendTo(nil)))
		forms[string(push.Type)+strconv.FormatBool(push.Batch)+strconv.Itoa(min(push.Entries.Count(), 2))] = true
	}
	assert.Equal(t, map[string]bool{
		"COMMITfalse0": true, "COMPAREfalse1": true, "TRUNCATEfalse1": true, "APPENDfalse1": true, "APPENDtrue1": true, "APPENDtrue2": true,
	}, forms)
}

func TestABrokersEntryIsOneRecordThatKnowsItsPlace(t *testing.T) {
	records := 0
	for _, s := range javaSamples(t) {
		if !s.isPush() || s.capture == "dledger-controllers" {
			continue
		}
		push, err := DecodePush(s.body)
		require.NoError(t, err)
		for e := range push.Entries.All() {
			record, err := message.Parse(e.Body())
			require.NoError(t, err)
			require.NoError(t, record.Verify())
			assert.Len(t, record, len(e.Body()))
			assert.Equal(t, e.Pos()+HeaderSize, record.LogOffset())
			assert.Equal(t, []byte(e[:HeaderSize]), AppendHeader(nil, e.Index(), e.Term(), e.Pos(), len(record)))
			records++
		}
	}
	assert.Greater(t, records, 5)
}

func TestTheReplyToAPushIsJavas(t *testing.T) {
	for _, s := range javaSamples(t) {
		if s.code != PushEntries || !s.isReply {
			continue
		}
		var java PushReply
		require.NoError(t, fastjson.Unmarshal(s.body, &java))
		push := Push{Head: Head{Group: "broker-a", From: "n0", To: "n1", Leader: "n0", Term: java.Term}}
		for i := range int64(java.Count) {
			push.Entries = AppendHeader(push.Entries, *java.Index+i, java.Term, i*HeaderSize, 0)
		}
		frame := Reply(push.Reply(java.Code, Extent{First: java.FirstIndex, Last: Point{Index: java.LastIndex}}))
		assert.JSONEq(t, string(s.body), string(frame.Body))
		assert.True(t, frame.IsResponse() && frame.Code == 200 && len(frame.Fields) == 0)
	}
}
