package check

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
)

// A fixture is a config file, and a store with the marks of a version of Java.
type fixture struct {
	*testing.T
	root string
	used int64 // percent of the disk
}

func newFixture(t *testing.T, major int, records ...message.Record) fixture {
	s := fixture{T: t, root: t.TempDir()}
	opened, err := store.Open(store.Config{Root: s.root, SegmentSize: 1 << 16})
	require.NoError(t, err)
	var batch store.Batch
	for _, r := range append(records, message.Record{Topic: "t"}) {
		r.BornHost, r.StoreHost = netip.MustParseAddrPort("127.0.0.1:1"), netip.MustParseAddrPort("127.0.0.1:2")
		batch.Add(&r)
	}
	require.NoError(t, opened.Append(&batch))
	require.NoError(t, opened.Close())
	require.NoError(t, os.RemoveAll(filepath.Join(s.root, "goddard")))
	s.write("lock", "lock")
	s.write("config/topics.json", `{"topicConfigTable":{"t":{"topicName":"t"}}}`)
	if major == 5 {
		s.write("compaction/none", "")
	}
	return s
}

func (s fixture) write(name, text string) string {
	path := filepath.Join(s.root, filepath.FromSlash(name))
	require.NoError(s, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(s, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (s fixture) check(lines ...string) (r *Result, kinds []string, text string) {
	lines = append(lines, "brokerClusterName=c", "mappedFileSizeCommitLog=65536", "storePathRootDir="+filepath.ToSlash(s.root))
	r, err := Run(s.Context(), Options{
		Sources: conf.Sources{File: s.write("broker.conf", strings.Join(lines, "\n"))},
		Space:   func(string) (vfs.Space, error) { return vfs.Space{Used: s.used, Free: 100 - s.used}, nil },
	})
	require.NoError(s, err)
	for _, b := range r.Blockers {
		kinds = append(kinds, b.Kind)
	}
	var out strings.Builder
	require.NoError(s, r.WriteText(&out, false))
	return r, kinds, out.String()
}

func TestEachSettingHasAFate(t *testing.T) {
	r, kinds, text := newFixture(t, 5).check("brokerName=a\\u001b[2J", "sendMessageThreadPoolNums=4", "enableLmq=true", "listenPort=x",
		"brokerNaem=hunter2", `initAuthenticationUser={"username":"u","password":"hunter2"}`)
	var fates []conf.Fate
	for _, s := range r.Settings[1:6] {
		fates = append(fates, s.Fate)
	}
	assert.Equal(t, []conf.Fate{conf.NotNeeded, conf.Refused, conf.Invalid, conf.Unknown, conf.Honoured}, fates)
	assert.Subset(t, []string{"settings"}, kinds)
	assert.False(t, r.Ready)
	assert.NotNil(t, r.Store.Contents, "the store is looked at all the same")
	assert.Contains(t, text, "did you mean brokerName?")
	assert.NotContains(t, text, "hunter2")
	assert.NotContains(t, text, "\x1b")
}

func TestWhatBlocksTheMove(t *testing.T) {
	for name, c := range map[string]struct {
		major      int
		file, line string
		want, text string
	}{
		"nothing":                {major: 4, line: "flushDiskType=SYNC_FLUSH", text: "Goddard can take over."},
		"a line that 4.x missed": {major: 4, line: "flushDiskType=SYNC_FLUSH ", want: "acknowledgement", text: `is "ASYNC_FLUSH" on Java`},
		"the same line on 5.x":   {major: 5, line: "flushDiskType=SYNC_FLUSH "},
		"a wait for a slave":     {major: 5, line: "brokerRole=SYNC_MASTER", want: "acknowledgement", text: "set inSyncReplicas=1"},
		"4.x's wait for one":     {major: 4, line: "brokerRole=SYNC_MASTER"},
		"less retention":         {major: 5, line: "fileReservedTime=1 ", want: "settings", text: "Java ran on 72"},
		"a variant":              {major: 5, file: "kvStore/CURRENT", want: "variant", text: "RocksDB"},
		"a broken file":          {major: 5, file: "config/consumerOffset.json", want: "damage", text: "no good copy"},
		"users":                  {major: 5, file: "config/users/000009.sst", line: "authenticationEnabled=true", want: "users", text: "goddard admin import-users"},
		"a check that 4.x lacks": {major: 4, line: "authenticationEnabled=true", want: "access"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t, c.major)
			if c.file != "" {
				s.write(c.file, "junk")
			}
			_, kinds, text := s.check(c.line)
			assert.Equal(t, c.want, strings.Join(kinds, " "), text)
			assert.Contains(t, text, c.text)
		})
	}
}

func record(topic, body string, properties ...string) message.Record {
	r := message.Record{Topic: topic, Body: []byte(body)}
	for _, pair := range properties {
		name, value, _ := strings.Cut(pair, "=")
		r.Properties = r.Properties.With(name, value)
	}
	return r
}

func TestOnlyWorkThatIsStillToDoIsPending(t *testing.T) {
	const revive, due = revivePrefix + "c", "TIMER_OUT_MS=1900000000000"
	checkpoint := func(popTime string) string { return `{"t":"t","c":"g","q":0,"so":5,"pt":` + popTime + `,"n":3,"bm":1}` }
	s := newFixture(t, 4,
		record(message.ScheduleTopic, "delivered"), record(message.ScheduleTopic, "waits"),

		record(timerTopic, "delivered", "TIMER_OUT_MS=1"),
		record(timerTopic, "rolled", due, "UNIQ_KEY=1"), record(timerTopic, "rolled", due, "UNIQ_KEY=1", "TIMER_ROLL_TIMES=1"),
		record(timerTopic, "recalled", due, "UNIQ_KEY=2"), record(timerTopic, "marker", due, "TIMER_DEL_UNIQKEY=t+2"),

		record(halfTopic, "ended"), record(halfTopic, "checked"), record(halfTopic, "checked"), record(halfTopic, "ended too"),
		record(outcomeTopic, "0,3,", "TAGS=d"),

		// Java's pop of three, of which one is left, and one that Goddard has moved to the wheel with two.
		record(timerTopic, checkpoint("1"), due, "TAGS=ck", "REAL_TOPIC="+revive),
		record(timerTopic, `{"t":"t","c":"g","q":0,"so":5,"pt":1,"ao":6}`, due, "TAGS=ack", "REAL_TOPIC="+revive),
		record(revive, checkpoint("2"), "TAGS=ck"), record(timerTopic, checkpoint("2"), due, "TAGS=ck", "REAL_TOPIC="+revive),
		record(revive, `{"t":"t","c":"g","q":0,"so":5,"pt":2,"ao":-1,"aol":[6,7]}`, "TAGS=bAck"),
	)
	s.write("config/delayOffset.json", `{"offsetTable":{1:1}}`)
	s.write("config/consumerOrderInfo.json", `{"table":{"t@o":{0:{"o":[4,1],"cm":1}}}}`)
	const one = "\x00\x00\x00\x00\x00\x00\x01\x00"
	s.write("config/timercheck", strings.Repeat(one, 4))
	r, _, text := s.check()
	assert.Equal(t, Pending{Delays: 1, Timers: 1, LastTimer: timeOf(1900000000000), Transactions: 1, Pops: 4}, r.Store.Contents.Pending)
	assert.EqualValues(t, 1, r.Store.Contents.Messages)
	assert.False(t, r.Downgrade.ReadableBy4)
	assert.Contains(t, text, "came from 4.x and has been used for timer messages")
}

func TestAProxysFileIsCheckedAloneOrWithItsBroker(t *testing.T) {
	s := newFixture(t, 5)
	opts := Options{ProxyFile: s.write("rmq-proxy.json", `{"grpcServerPort": 18081, "enableACL": true, "tlsKeyPassword": "hunter2", "traceOn": true}`)}
	for _, broker := range []string{"", s.write("broker.conf", "storePathRootDir="+filepath.ToSlash(s.root)+"\nmappedFileSizeCommitLog=65536")} {
		opts.Sources.File = broker
		r, err := Run(t.Context(), opts)
		require.NoError(t, err)
		assert.False(t, r.Ready)
		assert.Equal(t, broker != "", r.Store != nil)
		var out strings.Builder
		require.NoError(t, r.WriteText(&out, false))
		assert.Regexp(t, `The proxy's settings\n +refused +enableACL=true.*\n +honoured +grpcServerPort=18081\n +honoured +tlsKeyPassword=\*\*\*\n +no effect +traceOn=true.*\n\n`, out.String())
		assert.Regexp(t, `cannot take over:(?s:.*)rmq-proxy.json:1: enableACL=true asks for`, out.String())
		assert.Equal(t, broker != "", strings.HasPrefix(out.String(), "Settings\n"))
	}
	opts.ProxyFile += ".absent"
	_, err := Run(t.Context(), opts)
	assert.ErrorIs(t, err, os.ErrNotExist)
}
