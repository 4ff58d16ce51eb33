package replay_test

import (
	"bytes"
	"compress/gzip"
	"flag"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/gopacket/pcapgo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/inspect"
	"github.com/goddard-mq/goddard/internal/tools/pcap/replay"
	"github.com/goddard-mq/goddard/protocol"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A recording is the path of one in pcaps/, without the ending.
type recording string

const folder = "../../../../pcaps/"

func recordings(t *testing.T) (all []recording) {
	files, err := filepath.Glob(folder + "*/*.pcap.gz")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		all = append(all, recording(strings.TrimSuffix(strings.TrimPrefix(filepath.ToSlash(file), folder), ".pcap.gz")))
	}
	return all
}

func (r recording) config() string { return folder + string(r) + ".conf" }

// options give the name server's settings too, if it had any.
func (r recording) options() replay.Options {
	opts := replay.Options{BrokerConfig: r.config(), NamesrvConfig: folder + string(r) + ".namesrv.conf"}
	if _, err := os.Stat(opts.NamesrvConfig); err != nil {
		opts.NamesrvConfig = ""
	}
	return opts
}

// together runs a test for every recording at once. Most of a replay is waiting
// for a broker's timers, which the usual limit on parallel tests would add up.
func together(t *testing.T, test func(*testing.T, recording)) {
	t.Parallel()
	var running sync.WaitGroup
	for _, r := range recordings(t) {
		running.Go(func() { t.Run(string(r), func(t *testing.T) { test(t, r) }) })
	}
	running.Wait()
}

func (r recording) bytes(t *testing.T) []byte {
	packed, err := os.ReadFile(folder + string(r) + ".pcap.gz")
	require.NoError(t, err)
	return packed
}

type events = iter.Seq2[*capture.Event, error]

func read(t testing.TB, pcap []byte) events {
	reader, err := capture.Open(bytes.NewReader(pcap), "-")
	require.NoError(t, err)
	t.Cleanup(reader.Close)
	return reader.All()
}

func text(result *replay.Result, all bool) string {
	var out strings.Builder
	_ = result.WriteText(&out, &inspect.Printer{}, all)
	return out.String()
}

// requireClean also bounds what is set aside, so that no cause can hide a fault.
func requireClean(t *testing.T, result *replay.Result, err error) {
	t.Helper()
	require.NoError(t, err)
	require.Zero(t, result.Count(replay.Different), text(result, false))
	races := 0
	for _, o := range result.Outcomes {
		if o.Verdict == replay.NotComparable {
			require.Contains(t, []replay.Cause{replay.Race, replay.Layout, replay.Outage}, o.Cause, "%s: %s", o.Name(), o.Reason)
		}
		if o.Cause == replay.Race {
			races++
		}
	}
	require.LessOrEqual(t, races, 3+len(result.Outcomes)/20, text(result, false))
}

func TestRecordingsReplayAgainstGoddard(t *testing.T) {
	together(t, func(t *testing.T, r recording) {
		result, err := replay.Run(t.Context(), read(t, r.bytes(t)), r.options())
		requireClean(t, result, err)
	})
}

// Nothing that went wrong in an incident is a difference, with one exception that is meant:
// Java filters all of a group's queues by its newest subscription, and Goddard does not.
func TestIncidentsReplayAgainstGoddard(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob(folder + "incidents/*/*.pcap.gz")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	var running errgroup.Group
	running.SetLimit(16)
	for _, file := range files {
		r := recording(strings.TrimSuffix(strings.TrimPrefix(filepath.ToSlash(file), folder), ".pcap.gz"))
		running.Go(func() error {
			t.Run(string(r), func(t *testing.T) {
				opts := r.options()
				differs := strings.HasSuffix(string(r), "/different-subscriptions") && !strings.Contains(string(r), "/goddard/")
				if differs {
					opts.Settle = time.Second
				}
				result, err := replay.Run(t.Context(), read(t, r.bytes(t)), opts)
				require.NoError(t, err)
				assert.Equal(t, differs, result.Count(replay.Different) > 0, text(result, false))
			})
			return nil
		})
	}
	require.NoError(t, running.Wait())
}

func TestTheConfigMatters(t *testing.T) {
	t.Parallel()
	result, err := replay.Run(t.Context(), read(t, recording("5.5.0/java-client-binary").bytes(t)), replay.Options{Settle: 2 * time.Second})
	require.NoError(t, err)
	assert.Contains(t, text(result, false), "topic=TBW102")
	assert.Contains(t, text(result, false), "code: want 17, got 0")
}

// An alteration changes the last reply to a kind of request that it can, and names the path.
type alteration struct {
	request protocol.Code
	path    string
	alter   func(reply *protocol.Frame) bool
}

func field(request protocol.Code, key, value string) alteration {
	return alteration{request, "fields/" + key, func(f *protocol.Frame) bool {
		old := f.Fields.Get(key)
		f.Fields = f.Fields.With(key, value)
		return old != "" && old != value
	}}
}

func inBody(request protocol.Code, path, old, replacement string) alteration {
	return alteration{request, path, func(f *protocol.Frame) bool {
		found := bytes.Contains(f.Body, []byte(old))
		f.Body = bytes.Replace(f.Body, []byte(old), []byte(replacement), 1)
		return found
	}}
}

func TestAnAlteredReplyIsReportedByField(t *testing.T) {
	t.Parallel()
	r := recording("5.5.0/java-client")
	var all []*capture.Event
	for e, err := range read(t, r.bytes(t)) {
		require.NoError(t, err)
		all = append(all, e)
	}
	want := map[int64]string{}
	for _, a := range []alteration{
		field(protocol.SendMessageV2, "queueOffset", "77"),
		field(protocol.SendBatchMessage, "MSG_REGION", "elsewhere"),
		field(protocol.PullMessage, "suggestWhichBrokerId", "1"),
		field(protocol.LitePullMessage, "minOffset", "1"),
		field(protocol.GetMinOffset, "offset", "1"),
		field(protocol.SearchOffsetByTimestamp, "offset", "1"),
		field(protocol.GetEarliestMsgStoreTime, "timestamp", "1700000000000"),
		field(protocol.Heartbeat, "IS_SUPPORT_HEART_BEAT_V2", "false"),
		inBody(protocol.PullMessage, "body/0/properties/TAGS", "TAGS\x01red", "TAGS\x01rod"),
		inBody(protocol.ViewMessageByID, "body/0/body", "sent from Go", "sent from Ga"),
		inBody(protocol.GetRouteInfoByTopic, "body/queueDatas/broker-a/perm", `"perm":6`, `"perm":4`),
		inBody(protocol.LockBatchMQ, "body/lockOKMQSet/", `"queueId":`, `"queueId":9`),
		{protocol.UnregisterClient, "code", func(f *protocol.Frame) bool { f.Code = protocol.SystemBusy; return true }},
	} {
		altered := false
		for _, e := range slices.Backward(all) {
			if e.Frame == nil || e.Request == nil || e.Request.Frame.Code != a.request || want[e.Request.Number] != "" {
				continue
			}
			if changed := e.Frame.Clone(); a.alter(changed) {
				e.Frame, want[e.Request.Number], altered = changed, a.path, true
				break
			}
		}
		require.True(t, altered, "nothing to alter at %s", a.path)
	}
	result, err := replay.Run(t.Context(), func(yield func(*capture.Event, error) bool) {
		for _, e := range all {
			if !yield(e, nil) {
				return
			}
		}
	}, replay.Options{BrokerConfig: r.config(), Settle: 2 * time.Second})
	require.NoError(t, err)
	for _, o := range result.Outcomes {
		if o.Request == nil || want[o.Request.Number] == "" {
			continue
		}
		path := want[o.Request.Number]
		assert.Equal(t, replay.Different, o.Verdict, "%s of %s: %s", path, o.Name(), o.Reason)
		assert.True(t, slices.ContainsFunc(o.Differences, func(d compare.Difference) bool { return strings.HasPrefix(d.Path, path) }),
			"%s is not in %v", path, o.Differences)
	}
	assert.Equal(t, len(want), result.Count(replay.Different), text(result, false))
	assert.Regexp(t, `DIFFERENT: SEND_MESSAGE_V2 to broker-a\n  request .* topic=topic_\d+ .*\n  captured .* queueOffset=77.*\n  replayed .*\n`+
		`    fields/queueOffset: want 77, got \d\n`, text(result, false))
	shown := result.Page(&inspect.Printer{})
	assert.Equal(t, len(want), shown.Counts["different"])
	for _, o := range shown.Outcomes {
		assert.True(t, o.Verdict != "different" || strings.HasPrefix(o.Fields[0].Field, want[o.Frame]) || len(o.Fields) > 1, "%+v", o)
	}
}

// cut returns the packets between two shares of a recording.
func cut(t *testing.T, r recording, from, to float64) []byte {
	unpacked, err := gzip.NewReader(bytes.NewReader(r.bytes(t)))
	require.NoError(t, err)
	whole, err := io.ReadAll(unpacked)
	require.NoError(t, err)
	in, err := pcapgo.NewReader(bytes.NewReader(whole))
	require.NoError(t, err)
	var part bytes.Buffer
	out := pcapgo.NewWriterNanos(&part)
	require.NoError(t, out.WriteFileHeader(in.Snaplen(), in.LinkType()))
	for at := 0; float64(at) < to*float64(len(whole)); {
		packet, info, err := in.ReadPacketData()
		if err != nil {
			break
		}
		if at += 16 + len(packet); float64(at) >= from*float64(len(whole)) {
			require.NoError(t, out.WritePacket(info, packet))
		}
	}
	return part.Bytes()
}

// A part of a recording is a capture of a running system.
func TestAPartOfARecordingHasNoDifferences(t *testing.T) {
	together(t, func(t *testing.T, r recording) {
		for from := 0.11; from < 0.9; from += *cutStep {
			result, err := replay.Run(t.Context(), read(t, cut(t, r, from, from+0.2)), r.options())
			if result == nil {
				require.NoError(t, err)
			}
			assert.Zero(t, result.Count(replay.Different), "from %.3f: %s", from, text(result, false))
		}
	})
}

var cutStep = flag.Float64("cut-step", 0.29, "the share of a recording between the starts of two parts")
