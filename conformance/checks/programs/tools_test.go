//go:build unix

package programs_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
	"github.com/goddard-mq/goddard/internal/tools/check"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store/inspect"
	"github.com/goddard-mq/goddard/store/vfs"
)

func TestToolsBesideGoddard(t *testing.T) {
	t.Parallel()
	useTools(t, ours, 5)
}

// An operator has a broker, and its config file.
type operator struct {
	*testing.T
	node   oracle.Node
	file   string
	client *remoting.Client
}

func (o operator) call(code protocol.Code, fields protocol.Fields, body string) *protocol.Frame {
	reply, err := o.client.Call(o.Context(), o.node.Addr(), protocol.NewRequest(code, fields, []byte(body)))
	require.NoError(o, err)
	return reply
}

func (o operator) send(topic, body string, properties ...string) {
	h := header.Send{Topic: []byte(topic), DefaultTopic: []byte("TBW102"), DefaultQueues: 1, BornTime: time.Now().UnixMilli()}
	for _, pair := range append(properties, "UNIQ_KEY="+topic+strings.TrimSpace(body)) {
		name, value, _ := strings.Cut(pair, "=")
		h.Properties = message.AppendProperty(h.Properties, name, value)
	}
	require.NoError(o, o.call(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2).With("a", "p"), body).Err())
}

// run requires an exit status, and returns the output without the lines of progress before any JSON.
func (o operator) run(status int, args string) string {
	o.Helper()
	code, out := finish(o.T, goddard(o.node.Dir, args))
	require.Equal(o, status, code, "%s: %s", args, out)
	if at := strings.IndexByte(out, '{'); at >= 0 && strings.Contains(args, "--json") {
		return out[at:]
	}
	return out
}

func (o operator) decode(into any, status int, args string) {
	o.Helper()
	require.NoError(o, json.NewDecoder(strings.NewReader(o.run(status, args+" --json"))).Decode(into))
}

// useTools fills a broker, runs each tool beside it, kills it, damages and repairs
// its store, and has the same broker serve that.
func useTools(t *testing.T, server oracle.Server, major int) {
	const count, segment = 200, 16384
	o := operator{T: t, node: oracletest.NewNode(t, nowhere(t)), client: remoting.NewClient(remoting.Config{}, nil)}
	defer func() { _ = o.client.Close() }()
	maps.Copy(o.node.Settings, oracle.Settings{
		"mappedFileSizeCommitLog": fmt.Sprint(segment), "maxHashSlotNum": "64", "maxIndexNum": "150", "transactionTimeOut": "3600000",
		"cleanFileForciblyEnable": "false", // or the check would depend on how full this disk is
	})
	command := server.Broker(o.node)
	broker := oracletest.Start(t, command)
	o.file = command.Args[slices.Index(command.Args, "-c")+1]
	config := " -c " + o.file
	bodyOf := func(i int) string { return fmt.Sprintf("%-200d", i) }
	for i := range count {
		o.send("t", bodyOf(i), "TAGS=red")
	}
	o.send("u", "delayed", "DELAY=18")
	o.send("u", "half", "TRAN_MSG=true", "PGROUP=p")
	want := check.Pending{Delays: 1, Transactions: 1}
	if major == 5 {
		o.send("u", "timer", "TIMER_DELAY_SEC=3600")
		pop := protocol.Fields{}.With("consumerGroup", "g").With("topic", "t").With("queueId", "0").With("maxMsgNums", "3").
			With("invisibleTime", "600000").With("pollTime", "60000").With("bornTime", fmt.Sprint(time.Now().UnixMilli())).With("initMode", "0")
		require.NoError(t, o.call(protocol.PopMessage, pop, "").Err())
		want.Timers, want.Pops = 1, 3
	}

	var result check.Result
	o.decode(&result, 0, "check --broker "+o.node.Addr()+config)
	assert.Equal(t, major, result.Java.Major)
	for _, d := range result.Java.Differences {
		assert.Contains(t, []string{"flushDiskType", "registerBrokerTimeoutMills"}, d.Key, "%+v", d)
	}
	found := result.Store.Contents
	want.LastTimer = found.Pending.LastTimer
	assert.Equal(t, want, found.Pending)
	assert.EqualValues(t, count, found.Messages)
	assert.Equal(t, major == 4, result.Downgrade.ReadableBy4)
	assert.True(t, result.Store.Holders.Locked)
	t.Log(o.run(0, "check --broker "+o.node.Addr()+config))

	text, err := os.ReadFile(o.file)
	require.NoError(t, err)
	changed := filepath.Join(t.TempDir(), "changed.conf")
	writeFile(t, changed, fmt.Sprintf("%s\nfileReservedTime=1\nbrokerRole=SYNC_MASTER\nstorePathRootDir=%s\n", text, filepath.Dir(changed)+"/none"))
	out := o.run(1, "check --broker "+o.node.Addr()+" -c "+changed)
	for _, blocker := range []string{"retention would shrink", "rules for acknowledging would change", "would not open the same store"} {
		assert.Contains(t, out, blocker)
	}
	assert.Contains(t, o.run(0, "store verify"+config), "running")
	assert.Contains(t, o.run(0, "store dump --key t17 --body"+config), ` t queue=0 offset=17 `)
	assert.Contains(t, o.run(2, "store repair --rebuild"+config), "locked")
	assert.Contains(t, o.run(1, "check --released --timeout 1ms"+config), "is still held by")
	o.send("t", bodyOf(count)) // none of which has disturbed it

	broker.Kill()
	root := result.Store.Root
	before := snapshot(t, root)
	assert.Contains(t, o.run(0, "check --released"+config), "not stopped cleanly")
	assert.Contains(t, o.run(0, "check"+config), "Goddard can take over.")
	o.run(0, "store verify"+config)
	assert.Contains(t, o.run(0, "store dump --queues "+root), fmt.Sprintf("t queue=0 minOffset=0 maxOffset=%d\n", count+1))
	require.Equal(t, before, snapshot(t, root))

	// A stop leaves no doubt that the log was synced.
	require.NoError(t, oracletest.Start(t, ours.Broker(o.node)).Stop(t.Context()))
	require.NoError(t, os.Remove(filepath.Join(root, "commitlog", vfs.OffsetName(segment))))
	assert.Contains(t, o.run(1, "check"+config), "goddard store repair")
	t.Log(o.run(1, "store repair"+config))
	var outcome inspect.Outcome
	o.decode(&outcome, 0, "store repair --patch"+config)
	require.Len(t, outcome.Found.Lost, 1)
	o.run(0, "store verify"+config)

	// This makes the broker read the whole log, stand-ins and all.
	writeFile(t, filepath.Join(root, "abort"), "")
	require.NoError(t, os.Remove(filepath.Join(root, "checkpoint")))
	broker = oracletest.Start(t, command)
	lost := outcome.Found.Lost[0]
	for h := (header.Pull{Group: "reader", Topic: "t", MaxCount: 32, Subscription: "*", SysFlag: header.PullSubscribes}); h.QueueOffset <= count; {
		records, err := message.DecodeAll(o.call(protocol.PullMessage, header.Encode(&h), "").Body)
		require.NoError(t, err)
		require.NotEmpty(t, records, "at offset %d", h.QueueOffset)
		for _, r := range records {
			if n := h.QueueOffset; n >= lost.From && n < lost.To {
				require.Equal(t, "true", string(r.Properties.Get(inspect.LostMark)))
			} else {
				require.Equal(t, bodyOf(int(n)), string(r.Body))
			}
			h.QueueOffset++
		}
	}
	broker.Kill()

	require.NoError(t, oracletest.Start(t, ours.Broker(o.node)).Stop(t.Context()))
	require.NoError(t, os.Remove(filepath.Join(root, "commitlog", vfs.OffsetName(segment))))
	o.decode(&outcome, 0, "store repair --cut"+config)
	assert.Contains(t, o.run(0, "store dump --limit 1 --json "+filepath.Join(outcome.Kept, vfs.OffsetName(2*segment))), fmt.Sprintf(`"queueOffset":%d,`, lost.To))
	o.run(0, "store verify"+config)
}

func TestToolsRefuseBadArguments(t *testing.T) {
	t.Parallel()
	o := operator{T: t, node: oracletest.NewNode(t)}
	file := filepath.Join(o.node.Dir, "broker.conf")
	writeFile(t, file, "namesrvAddr=127.0.0.1:1\nstorePathRootDir="+o.node.Dir+"/none\n")
	for args, text := range map[string]string{
		"check -c missing.conf":                     "missing.conf",
		"check --released -c " + file:               "no broker has had a store",
		"check -c " + file + " -b " + o.node.Addr(): "ask the broker",
		"store verify -c " + file:                   "there is no store",
		"store repair --cut --patch -c " + file:     "choose one",
		"store repair --cut -c " + file:             "there is no store",
		"store dump --since noon -c " + file:        "--since",
	} {
		assert.Contains(t, o.run(2, args), text)
	}
	assert.NoDirExists(t, o.node.Dir+"/none")
}
