package inspect

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/dledger"
)

func TestADLedgerGroupsTimeline(t *testing.T) {
	for name, patterns := range map[string][]string{
		"dledger": {
			`> DLEDGER_VOTE group=broker-a from=n\d to=n\d term=0 lastIndex=-1 lastTerm=-1 `,
			`< REJECT_TERM_NOT_READY to DLEDGER_VOTE`, `< ACCEPT to DLEDGER_VOTE #\d+ in \S+ term=1 `,
			`> DLEDGER_HEART_BEAT group=broker-a from=n\d to=n\d term=1 `, `< SUCCESS to DLEDGER_HEART_BEAT #\d+ in \S+ bytes=`,
			`> DLEDGER_PUSH type=COMPARE .* index=0 commitIndex=-1 `, `< INCONSISTENT_STATE to DLEDGER_PUSH .* log=empty `,
			`type=TRUNCATE .* index=0 `, `type=COMMIT .* term=1 commitIndex=4 bytes`, `< SUCCESS to DLEDGER_PUSH .* log=0\.\.4 `,
			`type=APPEND .* index=1 commitIndex=0 \{topic=orders offset=0 keys=order-2 tags=paid\} messages=1 `,
			`> DLEDGER_LEADERSHIP_TRANSFER .* term=1 successor=n\d lastIndex=4 `, `< SUCCESS to DLEDGER_METADATA .* leader=n\d `,
		},
		"dledger-failover":    {`type=APPEND .* index=\d\.\.\d .*\} \{.* messages=[23] `},
		"dledger-controllers": {`type=TRUNCATE .* index=0 commitIndex=-1 bytes`, `type=APPEND .* brokerName=broker-a eventType=ELECT_MASTER_EVENT `},
	} {
		text, summary := recorded(name).print(t, Criteria{}, &Printer{}, Lines)
		for _, pattern := range patterns {
			assert.Regexp(t, pattern, text, name)
		}
		assert.NotContains(t, text, protocol.TransactionShouldCommit.ResponseName())
		for _, row := range summary.Rows {
			assert.False(t, strings.HasPrefix(row.Name, "DLEDGER_") && row.Errors > 0, "%s: %+v", name, row)
		}
	}
}

func TestEntriesAreOpenedInJSON(t *testing.T) {
	entries := func(name string) (all []any) {
		for _, o := range recorded(name).objects(t, Criteria{Codes: []string{"DLEDGER_PUSH"}}) {
			if !o.Response && dig(o.Body, "type") == "APPEND" {
				require.Equal(t, "push", o.BodyFormat)
				all = append(all, dig(o.Body, "entries").([]any)...)
			}
		}
		return all
	}
	entry := entries("dledger")[0]
	assert.Equal(t, "order 2, password=***", dig(entry, "body", 0, "body"))
	assert.Equal(t, dig(entry, "pos").(float64)+dledger.HeaderSize, dig(entry, "body", 0, "commitLogOffset"))
	assert.NotContains(t, dig(entry, "body", 0), "error")

	event := entries("dledger-controllers")[0]
	assert.Equal(t, []any{2.0, "127.0.0.1:10911"}, []any{dig(event, "eventKind"), dig(event, "body", "brokerAddress")})
}

func TestAMessageIsFollowedToTheFollowers(t *testing.T) {
	var steps []string
	for _, o := range recorded("dledger").objects(t, Criteria{Messages: []string{"order-2"}}) {
		if o.Step != "" {
			steps = append(steps, o.Step)
		}
	}
	assert.ElementsMatch(t, []string{"sent", "replicated", "replicated", "stored"}, steps)
	assert.NotEmpty(t, recorded("dledger").objects(t, Criteria{Codes: []string{"51004"}, Topics: []string{"orders"}, Groups: []string{"broker-a"}}))
	assert.Empty(t, recorded("dledger").objects(t, Criteria{Codes: []string{"51004"}, Topics: []string{"other"}}))
}

// pushing returns a push of entries with those bodies.
func pushing(kind dledger.PushType, bodies ...string) *protocol.Frame {
	push, pos := dledger.Push{Head: dledger.Head{Group: "g", Term: 1}, Type: kind, Batch: true}, 0
	for i, content := range bodies {
		push.Entries = append(dledger.AppendHeader(push.Entries, int64(i), 1, int64(pos), len(content)), content...)
		pos = len(push.Entries)
	}
	return synth.Request(dledger.PushEntries, string(push.AppendTo(nil)))
}

func TestADLedgerReplyIsJudgedByItsBody(t *testing.T) {
	vote := synth.Request(dledger.RequestVote, `{}`)
	for _, test := range []struct {
		request     *protocol.Frame
		reply, name string
		isError     bool
	}{
		{pushing(dledger.Append, "x"), `{}`, "SUCCESS", false},
		{pushing(dledger.Append, "x"), `{"code":406}`, "INCONSISTENT_STATE", true},
		{pushing(dledger.Compare, "x"), `{"code":406}`, "INCONSISTENT_STATE", false},
		{pushing(dledger.Compare, "x"), `{"code":415}`, "DISK_FULL", true},
		{synth.Request(dledger.SendHeartbeat, `{}`), `{"code":403}`, "EXPIRED_TERM", true},
		{vote, `{"voteResult":"REJECT_ALREADY_VOTED"}`, "REJECT_ALREADY_VOTED", false},
		{vote, `{"voteResult":"REJECT_UNKNOWN_LEADER"}`, "REJECT_UNKNOWN_LEADER", true},
		{vote, `{"code":400,"voteResult":"UNKNOWN"}`, "UNKNOWN_GROUP", true},
	} {
		c := called(test.request, synth.Reply(dledger.Answered, test.reply))
		selected := c.objects(t, Criteria{Codes: []string{test.name}})
		require.Len(t, selected, 2, test.reply)
		assert.Equal(t, test.name, selected[1].Name)
		assert.Equal(t, test.isError, len(c.objects(t, Criteria{Errors: true})) > 0, test.reply)
		assert.Equal(t, test.isError, c.summary(t).Rows[0].ErrorNames == "1 "+test.name, test.reply)
		assert.Empty(t, c.objects(t, Criteria{Codes: []string{"TRANSACTION_SHOULD_COMMIT"}}))
	}
	unsupported := called(vote, synth.Reply(protocol.RequestCodeNotSupported, ""))
	assert.Equal(t, "1 REQUEST_CODE_NOT_SUPPORTED", unsupported.summary(t).Rows[0].ErrorNames)

	orphan := synth.New()
	orphan.Join(client, broker).Answer(vote, synth.Reply(dledger.Answered, `{"code":200,"term":-1}`))
	assert.Zero(t, madeUp(orphan).summary(t).Rows[0].Errors)
}

func TestASecretInAnEntryIsMaskedEvenInBase64(t *testing.T) {
	const secret = "password=hunter2"
	encoded, whole := base64.StdEncoding.EncodeToString([]byte(secret)), string(pushing(dledger.Append, secret).Body)
	for name, request := range map[string]*protocol.Frame{
		"opened":    pushing(dledger.Append, secret),
		"event":     pushing(dledger.Append, "\x00\x01"+`{"password":"hunter2"}`),
		"bad magic": synth.Request(dledger.PushEntries, strings.Replace(whole, `"magic":1`, `"magic":9`, 1)),
		"cut short": synth.Request(dledger.PushEntries, whole[:strings.Index(whole, encoded)+len(encoded)]),
		"append":    synth.Request(dledger.ClientAppend, `{"body":"`+encoded+`","batchMsgs":["`+encoded+`"]}`),
	} {
		c := called(request, synth.Reply(dledger.Answered, `{"code":200}`))
		assert.NotRegexp(t, "hunter2|"+encoded[:16], c.everything(t, &Printer{}), name)
		assert.Regexp(t, "hunter2|"+encoded[:16], c.everything(t, &Printer{Secrets: true}), name)
	}
	assert.NotContains(t, recorded("dledger-failover").everything(t, &Printer{}), "hunter2")
}

func TestALongPushIsClipped(t *testing.T) {
	text, _ := called(pushing(dledger.Append, strings.Split(strings.Repeat("x", 1000), "")...), ok()).print(t, Criteria{}, &Printer{Clip: 16}, JSON)
	assert.Contains(t, text, `],"clipped":true}`)
	assert.Less(t, len(text), 2000)
}

func FuzzDLedger(f *testing.F) {
	for _, name := range []string{"dledger", "dledger-failover", "dledger-controllers"} {
		r, err := recorded(name)()
		require.NoError(f, err)
		seen := map[string]bool{}
		for e, err := range r.All() {
			require.NoError(f, err)
			if e.DLedger == nil || e.Request == nil {
				continue
			}
			if kind := Name(e) + Name(e.Request) + strings.Repeat(" ", len(e.Request.Frame.Body)/300); !seen[kind] {
				seen[kind] = true
				f.Add(uint16(e.Request.Frame.Code), string(e.Request.Frame.Body), string(e.Frame.Body))
			}
		}
		r.Close()
	}
	f.Fuzz(func(t *testing.T, code uint16, request, reply string) {
		c := called(synth.Request(protocol.Code(code), request), synth.Reply(dledger.Answered, reply))
		assert.NotContains(t, c.everything(t, &Printer{}), "\x1b")
		text, _ := c.print(t, Criteria{}, &Printer{Clip: len(reply) % 2 * 16}, JSON)
		for line := range strings.Lines(text) {
			require.True(t, json.Valid([]byte(line)), line)
		}
	})
}
