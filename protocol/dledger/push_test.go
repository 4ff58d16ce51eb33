package dledger

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func pushOf(kind PushType, es Entries) *Push {
	return &Push{Head: Head{Group: "g", From: "n0", To: "n1", Leader: "n0", Term: 2, Code: OK}, Type: kind, CommitIndex: 6, Entries: es, Batch: true}
}

func TestAPushWithoutMembersReadsAsOnJava(t *testing.T) {
	push, err := DecodePush([]byte(`{"type":"COMMIT"}`))
	require.NoError(t, err)
	assert.Equal(t, []any{Head{Term: -1, Code: OK}, int64(-1), 0}, []any{push.Head, push.CommitIndex, len(push.Entries)})

	push, err = DecodePush([]byte(`{"term":0,"entry":{"magic":1,"size":48}}`))
	require.NoError(t, err)
	assert.Equal(t, Append, push.Type)
	assert.Equal(t, Entries(AppendHeader(nil, 0, 0, 0, 0)), push.Entries)
}

func TestAPushIsReadBack(t *testing.T) {
	afterTheEndOfAFile := AppendHeader(entriesOf("last"), 8, 2, 1<<30, 0)
	for _, es := range []Entries{entriesOf("", "a", "ab", "abc", "\xff\xfe\xfd"), afterTheEndOfAFile, entriesOf(strings.Repeat("x", MaxEntry-HeaderSize))} {
		push := pushOf(Append, es)
		data, kept := bytes.CutPrefix(push.AppendTo([]byte("before")), []byte("before"))
		require.True(t, kept)
		got, err := DecodePush(data)
		require.NoError(t, err)
		clear(data) // which the push must not share
		assert.True(t, assert.ObjectsAreEqual(push, got), "%d entries", es.Count())
	}
}

func TestASlashInBase64MayBeEscaped(t *testing.T) {
	push := pushOf(Append, entriesOf("\xff\xff\xff"))
	got, err := DecodePush(bytes.ReplaceAll(push.AppendTo(nil), []byte("/"), []byte(`\/`)))
	require.NoError(t, err)
	assert.Equal(t, push, got)
}

func TestABadPushIsRefused(t *testing.T) {
	written := func(kind PushType, es ...[]byte) string {
		return string(pushOf(kind, slices.Concat(es...)).AppendTo(nil))
	}
	one := entriesOf("body")
	good := written(Append, one)
	changed := func(old, replacement string) string {
		require.Contains(t, good, old)
		return strings.Replace(good, old, replacement, 1)
	}
	for name, test := range map[string]struct{ body, want string }{
		"too large":         {written(Append, entriesOf(strings.Repeat("x", MaxEntry-HeaderSize+1))), "has 4194305 bytes"},
		"wrong magic":       {changed(`"magic":1`, `"magic":2`), "magic number 2"},
		"wrong size":        {changed(`"size":52`, `"size":53`), "of 53 bytes has a body of 4"},
		"negative index":    {changed(`"index":7`, `"index":-7`), "the index -7"},
		"not base64":        {changed(`Ym9keQ==`, `Ym9k*Q==`), "the body of entry 7"},
		"half of base64":    {changed(`Ym9keQ==`, `Ym9ke`), "the body of entry 7"},
		"repeated":          {written(Append, one, one), "entry 7 of term 2 at position 1000 cannot follow entry 7"},
		"a gap":             {written(Append, one, AppendHeader(nil, 9, 2, 2000, 0)), "cannot follow"},
		"backwards":         {written(Append, one, AppendHeader(nil, 6, 2, 2000, 0)), "cannot follow"},
		"a falling term":    {written(Append, one, AppendHeader(nil, 8, 1, 2000, 0)), "cannot follow"},
		"an overlap":        {written(Append, one, AppendHeader(nil, 8, 2, 1051, 0)), "which ends at 1052"},
		"a later term":      {written(Append, AppendHeader(nil, 0, 3, 0, 0)), "a push of term 2 has an entry of term 3"},
		"unknown type":      {written("INSTALL_SNAPSHOT", one), "the type of a push"},
		"nothing to append": {written(Append), "APPEND has 0 entries"},
		"a full commit":     {written(Commit, one), "COMMIT has 1 entries"},
		"two to compare":    {written(Compare, entriesOf("a", "b")), "COMPARE has 2 entries"},
		"of DLedger 0.4":    {`{"type":"TRUNCATE","term":2,"preLogIndex":4,"preLogTerm":1}`, "TRUNCATE has 0 entries"},
	} {
		push, err := DecodePush([]byte(test.body))
		assert.ErrorContains(t, err, test.want, name)
		assert.Nil(t, push, name)
	}
	for n := range len(good) {
		_, err := DecodePush([]byte(good[:n]))
		assert.Error(t, err, good[:n])
	}
}

func FuzzDecodePush(f *testing.F) {
	for _, s := range javaSamples(f) {
		if s.isPush() {
			f.Add(s.body)
		}
	}
	f.Add(pushOf(Append, entriesOf("a", "")).AppendTo(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		push, err := DecodePush(data)
		if err != nil {
			return
		}
		var previous Entry
		for e := range push.Entries.All() {
			require.NoError(t, CheckHeader(e))
			if previous != nil {
				require.NoError(t, CheckOrder(previous.Point(), e))
			}
			previous = e
		}
		written := push.AppendTo(nil)
		again, err := DecodePush(written)
		require.NoError(t, err, "%s", written)
		require.Equal(t, push.Entries, again.Entries)
		require.Equal(t, string(written), string(again.AppendTo(nil)))
	})
}
