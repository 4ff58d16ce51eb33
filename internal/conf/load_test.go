package conf

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/goddard-mq/goddard/protocol"
)

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func configFile(t *testing.T, text string) string {
	t.Helper()
	return writeFile(t, filepath.Join(t.TempDir(), "broker.conf"), text)
}

// environment takes NAME=value pairs. It hides the machine's own TLS file.
func environment(pairs ...string) func(string) string {
	env := map[string]string{"JAVA_TOOL_OPTIONS": "-Dtls.config.file=" + os.DevNull}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	return func(name string) string { return env[name] }
}

func notes(r *Report) (lines []string) {
	for _, n := range r.Notes {
		if !strings.Contains(n.Text, "deletes no messages") {
			lines = append(lines, fmt.Sprintf("%s %s %s", n.Level, filepath.Base(n.Where), n.Text))
		}
	}
	return lines
}

const plainForm = "brokerName=broker-a\nfileReservedTime=168\nflushDiskType=SYNC_FLUSH\nautoCreateTopicEnable=false\n"

type savedForm struct {
	text  string
	notes []string
}

// savedForms all mean plainForm.
func savedForms() map[string]savedForm {
	crlf := strings.ReplaceAll(plainForm, "\n", "\r\n")
	name := "WARN broker.conf:1 brokerName is read as broker-a; Java would have run on " + quote(hostName())
	hours := "WARN broker.conf:2 fileReservedTime is read as 168; Java would have run on 72"
	flush := "WARN broker.conf:3 flushDiskType is read as SYNC_FLUSH; Java would have run on ASYNC_FLUSH"
	all := []string{name, "WARN broker.conf:4 autoCreateTopicEnable is read as false; Java would have run on true", flush, hours}
	return map[string]savedForm{
		"plain":                 {plainForm, nil},
		"CR":                    {strings.ReplaceAll(plainForm, "\n", "\r"), nil},
		"mark and CRLF":         {byteOrderMark + crlf, []string{name}},
		"mark before a comment": {byteOrderMark + "# note\r\n" + crlf, nil},
		"GBK comments":          {"# \xbd\xda\xb5\xe3\n" + plainForm + "# \xb1\xa3\xc1\xf4\xd2\x5c\n", nil},
		"UTF-16":                {inUTF16(byteOrderMark+crlf, unicode.LittleEndian), all},
		"UTF-16BE":              {inUTF16(byteOrderMark+crlf, unicode.BigEndian), all},
		"spaces": {"brokerName = broker-a  \n  fileReservedTime : 168 \nflushDiskType\tSYNC_FLUSH\t\n\nautoCreateTopicEnable=False ", []string{
			`WARN broker.conf:1 brokerName is read as broker-a; Java 4.x would have run on "broker-a  "`,
			"WARN broker.conf:3 flushDiskType is read as SYNC_FLUSH; Java 4.x would have run on ASYNC_FLUSH", hours,
		}},
		"inline comments": {
			"brokerName=broker-a\nfileReservedTime=168  # a week\nflushDiskType=sync_flush\nautoCreateTopicEnable=false # off\n", []string{flush, hours},
		},
		"misspelt": {plainForm + "brokerIp1=192.0.2.9\nmapedFileSizeCommitLog=1048576\nsendMessageThreadPoolNums=128\n", []string{
			"WARN broker.conf:5 unknown key brokerIp1 (did you mean brokerIP1?) has no effect",
			"WARN broker.conf:6 unknown key mapedFileSizeCommitLog (did you mean mappedFileSizeCommitLog?) has no effect",
			"INFO . accepted, but not needed by Goddard: sendMessageThreadPoolNums",
		}},
		"repeated": {"brokerIP1=192.0.2.9\nbrokerIP1=\n" + plainForm, []string{
			"WARN broker.conf:2 brokerIP1 is also set on line 1; the last one counts",
		}},
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want, err := NewBroker(nil)
	require.NoError(t, err)
	want.BrokerName, want.FileReservedTime, want.FlushDiskType, want.AutoCreateTopicEnable = "broker-a", 168*time.Hour, SyncFlush, false
	for name, form := range savedForms() {
		t.Run(name, func(t *testing.T) {
			b, report, err := LoadBroker(Sources{File: configFile(t, form.text)})
			require.NoError(t, err)
			want.ConfigFile = b.ConfigFile
			assert.Equal(t, want, b)
			assert.Equal(t, form.notes, notes(report))
		})
	}
}

func TestSettingsThatStopTheStart(t *testing.T) {
	for text, want := range map[string]string{
		"\n\nfileReservedTime=7d":        "broker.conf:3: fileReservedTime=7d: expected a whole number of hours",
		"listenPort=70000":               "listenPort=70000: expected a whole number from 0 to 65535",
		"listenPort=2":                   "no room for the fast port",
		"maxMessageSize=4294967296":      "maxMessageSize=4294967296: expected",
		"traceOn=yes":                    "traceOn=yes: expected true or false",
		"flushDiskType=SYNC":             "expected ASYNC_FLUSH or SYNC_FLUSH",
		"brokerName=":                    `brokerName="": expected text`,
		`storePathRootDir=D:\rmq\temp`:   `write a backslash as \\`,
		"brokerName=a\x1b[2J":            `brokerName="a\x1b[2J"`,
		"brokerIP1=10.0.0.1:10911":       "without a port",
		"brokerIP1=10.0.0.256":           "an IP address or a host name",
		"messageDelayLevel=1s 5x":        "s, m, h or d",
		"deleteWhen=24":                  "00 to 23",
		"msgTraceTopicName=../x":         "a topic name",
		"maxIndexNum=200000000":          "2 GiB",
		"a=1\n\x7fELF\x00\x00\x01":       "this is not text",
		"aclEnable=true":                 "rocketmqHome, which is not set",
		"authorizationWhitelist=10;11":   "request codes, separated by commas",
		"authenticationProvider=my.Own":  "asks for access control",
		"brokerRole=slave ":              "brokerId must be above 0",
		"enableControllerMode=true":      "needs controllerAddr",
		"haMasterAddress=a:1;b:2":        "takes one address",
		"enableDLegerCommitLog=true":     "needs dLegerGroup",
		"storePathCommitLog=,":           "names no directory",
		"storeType=defaultRocksDB":       "RocksDB",
		strings.Repeat("#", 1<<20) + "#": "too large",
	} {
		b, _, err := LoadBroker(Sources{File: configFile(t, text)})
		assert.ErrorContains(t, err, want)
		assert.Nil(t, b)
	}
}

func TestEveryMistakeIsShownAtOnce(t *testing.T) {
	_, _, err := LoadBroker(Sources{File: configFile(t,
		"namesrvAddr=a:1,b:2\nenableControllerMode=true\nenableDLegerCommitLog=true")})
	for _, want := range []error{ErrNamesrvAddr, ErrControllerAndDLedger} {
		assert.ErrorIs(t, err, want)
	}
}

func TestAcceptedWithARemark(t *testing.T) {
	for text, want := range map[string]string{
		"brokerRole=SYNC_MASTER\ninSyncReplicas=1": "without waiting for a slave",
		"brokerId=1":                     "a master's id is 0",
		"filterSupportRetry=true":        "does not provide filtering of retries",
		"readOnlyCommitLogStorePaths=/a": "unless storePathCommitLog has a comma",
		"brokerName=a # first":           "comments are part of a text value",
		"brokerName=节点":                  `Java would have run on "è\u008a\u0082ç\u0082¹"`,
		"traceOn=true ":                  "traceOn is read as true; Java would have run on false",
		"zzzz=1":                         "unknown key zzzz has no effect",
		strings.Repeat("x\n", 5000):      "4960 more unknown keys",
	} {
		_, report, err := LoadBroker(Sources{File: configFile(t, text)})
		require.NoError(t, err)
		assert.Contains(t, report.Notes[len(report.Notes)-1].Text+report.Notes[0].Text, want)
		assert.LessOrEqual(t, len(report.Notes), maxUnknownNotes+1)
	}
}

func TestStrongerSourcesWin(t *testing.T) {
	check := func(want string, src Sources) {
		t.Helper()
		b, _, err := LoadBroker(src)
		require.NoError(t, err)
		assert.Equal(t, want, strings.Join(b.NamesrvAddr, " "))
	}
	src := Sources{Getenv: environment("NAMESRV_ADDR=env:1; ::1:2;")}
	check("env:1 [::1]:2", src)
	src.Getenv = environment("NAMESRV_ADDR=bad", "JAVA_OPT=-Drocketmq.namesrv.addr=opt:1")
	check("opt:1", src)
	src.File = configFile(t, "namesrvAddr=file:1")
	check("file:1", src)
	src.NamesrvAddr = "flag:1"
	check("flag:1", src)
}

func TestEnvironment(t *testing.T) {
	getenv := environment("JAVA_OPT=-Xmx8g -Duser.home=/first", "JAVA_OPT_EXT=-Duser.home=/data -Dcom.rocketmq.remoting.frameMaxLength=65536",
		"ROCKETMQ_SERIALIZE_TYPE=ROCKETMQ", "ROCKETMQ_ZONE=east", "HOME=/elsewhere")
	b, _, err := LoadBroker(Sources{Getenv: getenv})
	require.NoError(t, err)
	assert.Equal(t, filepath.FromSlash("/data/store/commitlog"), b.StorePathCommitLog)
	assert.Equal(t, []any{protocol.Binary, 65536, "east"}, []any{b.Codec, b.MaxFrame, b.Zone})
	n, _, err := LoadNamesrv(Sources{Getenv: getenv})
	require.NoError(t, err)
	assert.Equal(t, filepath.FromSlash("/data/namesrv/kvConfig.json"), n.KVConfigPath)
}

func TestPrintedSettingsReadBack(t *testing.T) {
	b, err := NewBroker(map[string]string{
		"brokerName": "节点😀", "storePathRootDir": `C:\my store`, "brokerIP1": "[::1]", "namesrvAddr": "a:1;b:2",
		"messageDelayLevel": "90s 120m", "fileReservedTime": "2147483647", "mappedFileSizeConsumeQueue": "21",
		"transactionCheckInterval": "1",
	})
	require.NoError(t, err)
	assert.EqualValues(t, 40, b.MappedFileSizeConsumeQueue)
	assert.Positive(t, b.FileReservedTime)
	for _, text := range []string{b.Text(), b.Listing(false)} {
		again, _, err := LoadBroker(Sources{File: configFile(t, text)})
		require.NoError(t, err)
		again.ConfigFile = ""
		assert.Equal(t, b, again)
	}
	assert.Contains(t, b.Listing(true), "brokerName=节点😀\n")
	assert.NotContains(t, b.Listing(true), "regionId")

	_, err = NewBroker(map[string]string{"listenport": "1"})
	assert.ErrorContains(t, err, "did you mean listenPort?")
}

func TestTablesAreSound(t *testing.T) {
	for _, keys := range []table{new(Broker).keys(), new(Namesrv).keys()} {
		seen := map[string]bool{}
		for _, k := range keys {
			assert.False(t, seen[k.name], "%s has two rows", k.name)
			seen[k.name] = true
			if k.typed() && k.derived == "" {
				assert.True(t, k.set(k.def), k.name)
				assert.Equal(t, k.def, k.get(), k.name)
			}
		}
	}
}

func TestChooseAddress(t *testing.T) {
	for list, want := range map[string]string{
		"127.0.0.1 10.0.0.1 192.0.2.1 192.0.2.2": "192.0.2.1",
		"2001:db8::1 10.0.0.1 192.168.0.1":       "192.168.0.1",
		"::1 fe80::1 2001:db8::1":                "2001:db8::1",
		"fe80::1":                                "127.0.0.1",
	} {
		var candidates []netip.Addr
		for _, s := range strings.Fields(list) {
			candidates = append(candidates, netip.MustParseAddr(s))
		}
		assert.Equal(t, want, chooseAddress(candidates).String())
	}
}
