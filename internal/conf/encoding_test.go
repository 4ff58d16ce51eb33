package conf

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const gbk = "\xbd\xda\xb5\xe3" // 节点

// inUTF16 adds no byte order mark. It writes each § as half a surrogate pair.
func inUTF16(text string, order unicode.Endianness) string {
	data, _ := unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().String(text)
	if order == unicode.BigEndian {
		return strings.ReplaceAll(data, "\x00\xa7", "\xd8\x3d")
	}
	return strings.ReplaceAll(data, "\xa7\x00", "\x3d\xd8")
}

func TestAValueThatIsNotTextIsRefusedByItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"# a\nbrokerName=" + gbk:                    `broker.conf:2: brokerName: the value is not valid text: save the file as UTF-8`,
		"storePathRootDir=/caf\xe9":                 `broker.conf:1: storePathRootDir: the value is not valid text`,
		byteOrderMark + "\nbrokerName=a\\\n\\t\xe9": "broker.conf:2: brokerName: the value is not valid text",
		"brokerName=a # " + gbk:                     "the value is not valid text", // free text has no comments
		"fileReservedTime=1\xa0000":                 "the value is not valid text",

		inUTF16(byteOrderMark+"\n\nbrokerName=§a", unicode.LittleEndian): "broker.conf:3: brokerName: the value is not valid text",
		inUTF16(plainForm, unicode.BigEndian):                            "broker.conf:1: this is not text: save the file as UTF-8",
		inUTF16(plainForm, unicode.LittleEndian):                         "broker.conf:1: this is not text: save the file as UTF-8",
	} {
		_, _, err := LoadBroker(Sources{File: configFile(t, text)})
		assert.ErrorContains(t, err, want)
		_, err = Overlay([]byte(text), nil)
		assert.Regexp(t, `^line \d: .*save the file as UTF-8`, err)
	}

	settings := ReviewBroker(Sources{File: configFile(t, "brokerName="+gbk)}).Settings()
	assert.Equal(t, Invalid, settings[0].Fate)
	assert.Equal(t, invalidText, settings[0].Why)

	b, err := NewBroker(nil)
	require.NoError(t, err)
	_, _, err = b.Changed([]byte("regionId=" + gbk))
	assert.ErrorContains(t, err, "the value is not valid text")
}

func TestATLSFileMustBeText(t *testing.T) {
	for text, want := range map[string]string{
		"\ntls.server.keyPassword=caf\xe9":                            "tls.properties:2: tls.server.keyPassword: the value is not valid text",
		inUTF16("tls.server.authClient=true\n", unicode.LittleEndian): "tls.properties: cannot read the TLS settings: line 1: this is not text",
	} {
		path := writeFile(t, filepath.Join(t.TempDir(), "tls.properties"), text)
		_, _, err := LoadBroker(Sources{Getenv: environment("JAVA_TOOL_OPTIONS=-Dtls.config.file=" + path)})
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "caf")
	}
}

func TestBytesThatGoddardDoesNotUseMayBeAnything(t *testing.T) {
	for _, text := range []string{
		"# " + gbk + "\nbrokerName=节点\nfileReservedTime=168 # " + gbk,
		gbk + "\nunknown=\xe9\nbrokerName=\xe9\nbrokerName=\\u8282\\u70B9\nfileReservedTime=168",
		byteOrderMark + "brokerName=节点\n" + byteOrderMark + "fileReservedTime=168", // two files joined
		inUTF16(byteOrderMark+"# §\nbrokerName=节点\nfileReservedTime=168", unicode.BigEndian),
	} {
		copied, err := Overlay([]byte(strings.Replace(text, "brokerName=\xe9\n", "", 1)), nil)
		require.NoError(t, err)
		for _, text := range []string{text, string(copied)} {
			b, _, err := LoadBroker(Sources{File: configFile(t, text)})
			require.NoError(t, err)
			assert.Equal(t, "节点", b.BrokerName)
			assert.EqualValues(t, 168, b.FileReservedTime.Hours())
		}
	}
}

func TestAChangeLeavesTheBytesOfOtherLines(t *testing.T) {
	change := Change{{key: "regionId", value: "é"}, {key: "listenPort", value: "7"}}
	for name, encode := range map[string]func(string) string{
		"UTF-8":       func(s string) string { return s },
		"UTF-8, mark": func(s string) string { return byteOrderMark + s },
		"GBK":         func(s string) string { return strings.ReplaceAll(s, "节点", gbk) },
		"Latin-1":     func(s string) string { return strings.ReplaceAll(s, "节点", "caf\xe9") },
		"UTF-16LE":    func(s string) string { return inUTF16(byteOrderMark+s, unicode.LittleEndian) },
		"UTF-16BE":    func(s string) string { return inUTF16(byteOrderMark+s, unicode.BigEndian) },
	} {
		for _, head := range []string{"", "# 节点 § 😀\r\n"} {
			path := configFile(t, encode(head+"regionId=a\\\r\n b\r\n# § 节点"))
			require.NoError(t, change.Save(path), name)
			saved, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Equal(t, encode(head+"regionId=\\u00E9\r\n# § 节点\r\nlistenPort=7\r\n"), string(saved), name)
		}
	}

	torn := inUTF16(byteOrderMark+"a=1\n", unicode.LittleEndian) + "#"
	assert.ErrorContains(t, change.Save(configFile(t, torn)), "broker.conf: the file is not valid UTF-16")
}
