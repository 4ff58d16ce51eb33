package dledger

import (
	"bytes"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// usualPushes are in the layouts of Java, which sorts the members, and of Goddard.
func usualPushes() []string {
	const (
		first  = `{"body":"QUJD","bodyCrc":-7,"chainCrc":0,"channel":0,"index":4,"magic":1,"pos":200,"size":51,"term":2}`
		second = `{"body":"QQ==","bodyCrc":0,"chainCrc":0,"channel":0,"index":5,"magic":1,"pos":251,"size":49,"term":2}`
	)
	return []string{
		`{"batch":false,"batchEntry":[],"code":200,"commitIndex":3,"count":1,"entry":` + first +
			`,"firstEntryIndex":4,"group":"g","lastEntryIndex":4,"leaderId":"n0","localId":"n0","remoteId":"n1","term":2,"totalSize":0,"type":"COMPARE"}`,
		`{"batch":true,"batchEntry":[` + first + `,` + second +
			`],"code":200,"commitIndex":3,"count":2,"firstEntryIndex":4,"group":"g","lastEntryIndex":5,"leaderId":"n0","remoteId":"n1","term":2,"totalSize":100,"type":"APPEND"}`,
		`{"batch":false,"batchEntry":[],"code":200,"commitIndex":-1,"count":0,"firstEntryIndex":-1,"group":"g","lastEntryIndex":-1,"term":2,"totalSize":0,"type":"COMMIT"}`,
		string(pushOfRandomBodies(0, 0).AppendTo(nil)),
		string(pushOfRandomBodies(1, 0).AppendTo(nil)),
		string(pushOfRandomBodies(3, 100).AppendTo(nil)),
	}
}

// scansAsParsed reports whether the scanner takes a text, and fails if it reads it otherwise than the parser.
func scansAsParsed(t *testing.T, text []byte) bool {
	borrowed := bytes.Clone(text)
	scanned := scanPush(borrowed)
	if scanned == nil {
		return false
	}
	clear(borrowed)
	parsed, err := parsePush(text)
	require.NoError(t, err, "%q", text)
	require.LessOrEqual(t, cap(scanned.Entries), 2*len(scanned.Entries)+1024)
	if len(parsed.Entries) == 0 {
		parsed.Entries = nil
	}
	require.Equal(t, parsed, scanned, "%q", text)
	return true
}

func TestTheUsualPushesAreScanned(t *testing.T) {
	for _, text := range usualPushes() {
		require.True(t, scansAsParsed(t, []byte(text)), text)
	}
	for _, s := range javaSamples(t) {
		if s.isPush() {
			require.True(t, scansAsParsed(t, s.body), "%s", s.body)
		}
	}
}

func TestTheScannerAgreesWithTheParserAfterAnyOneEdit(t *testing.T) {
	for _, text := range usualPushes() {
		for at := range len(text) {
			scansAsParsed(t, []byte(text[:at]))
			scansAsParsed(t, []byte(text[:at]+text[at+1:]))
			for _, c := range []string{`"`, `\`, `'`, ",", "}", "]", "-", ".", "e", "0", "=", " ", "\n", "\x00", "\xff", "9999999999", "18446744073709551616"} {
				scansAsParsed(t, []byte(text[:at]+c+text[at:]))
				scansAsParsed(t, []byte(text[:at]+c+text[at+1:]))
			}
		}
	}
}

func TestUnusualPushesAreStillRead(t *testing.T) {
	usual := usualPushes()[0]
	want, err := DecodePush([]byte(usual))
	require.NoError(t, err)
	for _, change := range [][2]string{
		{`"code":`, ` "code" : `},
		{`"QUJD"`, `"QU\u004aD"`},
		{`"group":"g"`, `"group":"\u0067"`},
		{`"batchEntry":[]`, `"batchEntry":null`},
		{`"count":1`, `"later":{"a":[1]}`},
		{`"pos":200`, `"pos":2E2`},
		{`"body":`, `"body":"\"","body":`},
		{`"entry":`, `"entry":{"magic":1,"size":48},"entry":`},
		{`"term":2,"totalSize"`, strings.Repeat(`"count":1,`, 1000) + `"term":2,"totalSize"`},
	} {
		text := []byte(strings.Replace(usual, change[0], change[1], 1))
		require.NotEqual(t, usual, string(text))
		scansAsParsed(t, text)
		got, err := DecodePush(text)
		require.NoError(t, err, change[1])
		require.Equal(t, want, got, change[1])
	}
}

// The vector instructions work on blocks, so each size and each place in a block is tried.
func TestBase64AgreesWithTheStandardLibrary(t *testing.T) {
	data := pushOfRandomBodies(1, 200).Entries.First().Body()
	for size := range len(data) {
		text := base64.StdEncoding.EncodeToString(data[:size])
		require.Equal(t, "x"+text, string(appendBase64([]byte("x"), data[:size])))
		decoded, ok := appendUnbase64([]byte("x"), []byte(text))
		require.True(t, ok)
		require.Equal(t, "x"+string(data[:size]), string(decoded))
	}
	for at := range base64.StdEncoding.EncodedLen(len(data)) {
		text := base64.StdEncoding.AppendEncode(nil, data)
		for c := range 256 {
			text[at] = byte(c)
			want, err := base64.StdEncoding.AppendDecode(nil, text)
			if got, ok := appendUnbase64(nil, text); ok != (err == nil) || ok && !bytes.Equal(want, got) {
				t.Fatalf("with the byte %#x at %d, the result is %x, %v and not %x, %v", c, at, got, ok, want, err)
			}
		}
	}
}

func FuzzScanPush(f *testing.F) {
	for _, text := range usualPushes() {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) { scansAsParsed(t, text) })
}
