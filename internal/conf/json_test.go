package conf

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const plainJSON = "{\n  \"grpcServerPort\": 18081,\n  \"namesrvAddr\": \"a:1;b:2\",\n  \"enableProxyAutoRenew\": false\n}\n"

// savedJSON all mean plainJSON.
func savedJSON() map[string]string {
	crlf := strings.ReplaceAll(plainJSON, "\n", "\r\n")
	return map[string]string{
		"plain":            plainJSON,
		"mark and CRLF":    byteOrderMark + crlf,
		"UTF-16":           inUTF16(byteOrderMark+crlf, unicode.LittleEndian),
		"GBK comment":      "// \xbd\xda\xb5\xe3\n" + plainJSON,
		"pasted spaces":    strings.ReplaceAll(plainJSON, "  ", "\u00a0\u3000"),
		"comments":         "# it's \"ours\"\n{/* } */\"grpcServerPort\": 18081// x\n,\"namesrvAddr\": /**/ \"a:1;b:2\", \"enableProxyAutoRenew\": false} // end",
		"commas":           `{"grpcServerPort": 18081 "namesrvAddr": "a:1;b:2",, "enableProxyAutoRenew": false,}`,
		"quotes":           `{grpcServerPort: "18081", 'namesrvAddr': 'a:1;b:2', "enableProxyAutoRenew": "FALSE"}`,
		"blanks and nulls": `{"grpcServerPort":18081,"namesrvAddr":"a:1;b:2","enableProxyAutoRenew":0,"tlsCertPath":"","remotingListenPort":null}`,
	}
}

func TestProxyFilesAsPeopleSaveThem(t *testing.T) {
	for name, text := range savedJSON() {
		p, report, err := LoadProxy(proxySources(t, text))
		require.NoError(t, err, name)
		assert.Equal(t, []any{18081, []string{"a:1", "b:2"}, false, 8080}, []any{p.GRPCServerPort, p.NamesrvAddr, p.EnableProxyAutoRenew, p.RemotingListenPort}, name)
		assert.Empty(t, notes(report), name)
	}
}

func TestBadJSONIsPlacedAndNotRepeated(t *testing.T) {
	for text, want := range map[string]string{
		"grpcServerPort=8081":                                 "line 1: expected a JSON object",
		"{\n\"a\": 1,\n":                                      "line 3: the file ends before its closing }",
		"{}\n{}":                                              "line 2: there is more text",
		"{\n“a”: 1}":                                          "line 2: expected a key in straight quotes",
		"{\n\"a\" = 1}":                                       "line 2: expected a colon",
		"{\n\"tlsKeyPassword\": hunter2\n}":                   "line 2: the value of tlsKeyPassword is not JSON",
		"{\n\"tlsKeyPassword\": \"hunter2\n}":                 "line 2: the value of tlsKeyPassword is not JSON",
		`{"initAuthenticationUser": "{"a":"hunter2"}"}`:       "line 1: expected a colon",
		"{/* open":                                            "line 1: expected a key",
		`{"a":` + strings.Repeat("[", 100_000):                "the value of a is not JSON",
		inUTF16(plainJSON, unicode.LittleEndian):              "save the file as UTF-8",
		"{\n\"rocketMQClusterName\": \"\xbd\xda\xb5\"}":       ":2: rocketMQClusterName: the value is not valid text",
		`{"tlsCertPath": "D:\rocketmq\tls\server.crt"}`:       `write a backslash as \\`,
		`{"innerClientAuthenticationCredentials": "hunter2"}`: "innerClientAuthenticationCredentials: expected",
	} {
		_, _, err := LoadProxy(proxySources(t, text))
		require.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "rmq-proxy.json")
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

// FuzzJSON holds the reader to encoding/json on objects of strings.
func FuzzJSON(f *testing.F) {
	for _, text := range savedJSON() {
		f.Add(text)
	}
	f.Add(`{"a": "b\"//", "c\u0041": "#/*", "a": "}"}`)
	f.Fuzz(func(t *testing.T, text string) {
		entries, err := parseJSON([]byte(text))
		var want map[string]string
		if json.Unmarshal([]byte(text), &want) != nil || strings.Contains(text, "null") || !validText(text) {
			return
		}
		require.NoError(t, err)
		assert.Equal(t, want, asMap(entries))
	})
}
