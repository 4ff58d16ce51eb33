package conf

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// grammarCases are checked against java.util.Properties by TestReaderAgreesWithTheJVM.
func grammarCases() map[string]map[string]string {
	return map[string]map[string]string{
		"a=1\nb:2\rc 3\r\nd\t=\f4":    {"a": "1", "b": "2", "c": "3", "d": "4"},
		"  a  =  1  ":                 {"a": "1  "},
		"a==1\nb : :2\nc":             {"a": "=1", "b": ":2", "c": ""},
		"=1":                          {"": "1"},
		"# a=1\n ! b=2\n\n\t\nc=#3":   {"c": "#3"},
		"# a\\\nb=2":                  {"b": "2"},
		"a=1\\\r\n   2\\\n#3":         {"a": "12#3"},
		"a=1\\\n\nb=2":                {"a": "1", "b": "2"},
		"a=1\\\\\nb=2\\":              {"a": `1\`, "b": "2"},
		`a\ b\=c=\t\n\x\u0041`:        {"a b=c": "\t\nxA"},
		`a=\uD83D\uDE00`:              {"a": "😀"},
		"a=\\u00\\\n 41":              {"a": "A"},
		`a=D:\store`:                  {"a": "D:store"},
		"a=${HOME}\nb=\xe9\na=second": {"a": "second", "b": "é"},
	}
}

func asMap(entries []entry) map[string]string {
	m := map[string]string{}
	for _, e := range entries {
		m[e.key] = e.value
	}
	return m
}

func TestGrammar(t *testing.T) {
	for text, want := range grammarCases() {
		entries, err := parseJVM([]byte(text))
		require.NoError(t, err, "%q", text)
		assert.Equal(t, want, asMap(entries), "%q", text)
		if utf8.ValidString(text) {
			entries, err = parse([]byte(text))
			require.NoError(t, err, "%q", text)
			assert.Equal(t, want, asMap(entries), "%q", text)
		}
	}
}

func TestEntriesKnowTheirLines(t *testing.T) {
	entries, err := parse([]byte("# c\r\n\ra=1\\\n 2\nb=3"))
	require.NoError(t, err)
	assert.Equal(t, []entry{{"a", "12", 3, 4}, {"b", "3", 5, 5}}, entries)
}

func TestBadEscapeNamesItsLine(t *testing.T) {
	for _, value := range []string{`C:\users`, `\u12`, `\u+123`, `\u1_23`} {
		_, err := parse([]byte("a=1\nb=" + value))
		assert.ErrorContains(t, err, "line 2", value)
	}
}

func FuzzProperties(f *testing.F) {
	for text := range grammarCases() {
		f.Add([]byte(text))
	}
	f.Add([]byte(inUTF16(byteOrderMark+"a=名\r\n", unicode.LittleEndian)))
	f.Add([]byte(inUTF16(byteOrderMark+"listenPort=1\\", unicode.BigEndian)))
	f.Fuzz(func(t *testing.T, data []byte) {
		jvm, jvmErr := parseJVM(data)
		entries, err := parse(data)
		if !strings.ContainsFunc(string(data), func(r rune) bool { return r >= utf8.RuneSelf }) {
			require.Equal(t, jvmErr, err, "on ASCII the two readers are one")
			require.Equal(t, jvm, entries)
		}
		if err != nil {
			return
		}
		for _, e := range entries {
			if !utf8.ValidString(e.value) {
				continue
			}
			back, err := parseJVM([]byte("k=" + escape(e.value, true)))
			require.NoError(t, err)
			require.Equal(t, []entry{{"k", e.value, 1, 1}}, back)
		}
		// Setting one key changes no other.
		want := asMap(entries)
		want["listenPort"] = "7"
		changed, err := rewrite(data, "listenPort", "7")
		if err != nil {
			text, _ := decode(data)
			require.Contains(t, string(text), "\uFFFD", "only broken UTF-16 is refused")
			return
		}
		entries, err = parse(changed)
		require.NoError(t, err)
		require.Equal(t, want, asMap(entries))
	})
}
