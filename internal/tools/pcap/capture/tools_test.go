//go:build conformance

package capture

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

const tour = "../testdata/tour.pcap.gz"

func tool(t *testing.T, name string, args ...string) string {
	t.Helper()
	var complaints strings.Builder
	command := exec.CommandContext(t.Context(), name, args...)
	command.Stderr = &complaints
	out, err := command.Output()
	require.NoError(t, err, "%s comes with Debian's package tshark\n%s", name, &complaints)
	return string(out)
}

func TestWhatWiresharksToolsWrite(t *testing.T) {
	want := frames(drain(t, open(t, nil, tour)))
	dir := t.TempDir()
	for _, format := range []string{"pcapng", "nsecpcap"} {
		tool(t, "editcap", "-F", format, tour, filepath.Join(dir, format))
		assert.Equal(t, want, frames(drain(t, open(t, nil, filepath.Join(dir, format)))), format)
	}

	tool(t, "editcap", "-c", "37", tour, filepath.Join(dir, "part"))
	parts, _ := filepath.Glob(filepath.Join(dir, "part*"))
	require.Greater(t, len(parts), 5)
	assert.Equal(t, want, frames(drain(t, open(t, nil, parts...))), "rotated")

	// One file with two link types, in which every packet of the tour comes twice.
	merged, late := filepath.Join(dir, "merged"), filepath.Join(dir, "late")
	tool(t, "editcap", "-t", "0.25", tour, late)
	tool(t, "mergecap", "-w", merged, tour, late, "../testdata/controller.pcap.gz")
	assert.ElementsMatch(t, append(frames(drain(t, open(t, nil, "../testdata/controller.pcap.gz"))), want...), frames(drain(t, open(t, nil, merged))))

	snapped := filepath.Join(dir, "snapped")
	tool(t, "editcap", "-s", "600", tour, snapped)
	events := drain(t, open(t, nil, snapped))
	assert.Subset(t, want, frames(events))
	assert.Greater(t, len(frames(events)), len(want)/2)
	assert.True(t, slices.ContainsFunc(events, func(e *Event) bool { return e.Kind == Partial && e.Why == SnapLength }))
}

func TestEveryByteThatTsharkSeesIsAccountedFor(t *testing.T) {
	want, got := map[string]int64{}, map[string]int64{}
	for line := range strings.Lines(tool(t, "tshark", "-n", "-r", tour, "-Y", "tcp.len > 0 && !tcp.analysis.retransmission",
		"-T", "fields", "-e", "tcp.srcport", "-e", "tcp.dstport", "-e", "tcp.len")) {
		words := strings.Fields(line)
		n, err := strconv.ParseInt(words[2], 10, 64)
		require.NoError(t, err)
		want[words[0]+">"+words[1]] += n
	}
	for _, e := range drain(t, open(t, nil, tour)) {
		if e.Size > 0 {
			got[strconv.Itoa(int(e.Src().Port()))+">"+strconv.Itoa(int(e.Dst().Port()))] += e.Size
		}
	}
	assert.Equal(t, want, got)
}

// TestEveryGRPCMessageThatTsharkSees compares each stream's path, and the bytes of the messages in either direction.
func TestEveryGRPCMessageThatTsharkSees(t *testing.T) {
	type half struct{ ports, stream string }
	type content struct {
		path            string
		messages, bytes int
	}
	out := tool(t, "tshark", "-n", "-r", grpcCapture, "-d", "tcp.port==8081,http2", "-Y", "http2", "-T", "pdml")
	want, got := map[half]content{}, map[half]content{}
	var at half
	var source string
	for _, field := range regexp.MustCompile(`<field name="([a-z0-9_.]+)"[^>]* show="([^"]*)"`).FindAllStringSubmatch(out, -1) {
		c := want[at]
		switch value := field[2]; field[1] {
		case "tcp.srcport":
			source = value
		case "tcp.dstport":
			at.ports = source + ">" + value
		case "http2.streamid":
			at.stream = value
		case "http2.headers.path":
			c.path = value
			want[at] = c
		case "grpc.message_length":
			n, err := strconv.Atoi(value)
			require.NoError(t, err)
			want[at] = content{c.path, c.messages + 1, c.bytes + n}
		}
	}
	for _, e := range drain(t, open(t, nil, grpcCapture)) {
		if e.Call == nil {
			continue
		}
		at := half{fmt.Sprint(e.Src().Port(), ">", e.Dst().Port()), fmt.Sprint(e.Call.Stream)}
		c := got[at]
		if e.FromClient {
			c.path = messaging.Path(e.Call.Method)
		}
		got[at] = content{c.path, c.messages + len(e.Call.Messages), c.bytes + e.Call.Size}
	}
	require.Greater(t, len(want), 80)
	assert.Equal(t, want, got)
}

// TestCapturesMadeElsewhere reads the RocketMQ captures of deepflowio/deepflow,
// from its folder agent/resources/test/flow_generator/rocketmq.
func TestCapturesMadeElsewhere(t *testing.T) {
	dir := cmp.Or(os.Getenv("GODDARD_CAPTURES"), "../../../../../shared/captures")
	if _, err := os.Stat(dir); err != nil {
		t.Skip("deepflow's captures are neither beside the checkout nor named by GODDARD_CAPTURES")
	}
	for name, want := range map[string][]protocol.Code{
		"send-message-v2":        {310, 0, 310, 0},
		"heartbeat":              {34, 0},
		"get-routeinfo-by-topic": {105, 0, 105, 0, 105, 0},
		"producer-otel":          {310, 0, 310, 0, 310, 0},
		"consumer-otel":          {11, 0, 11, 0, 11, 0},
	} {
		var codes []protocol.Code
		for _, e := range drain(t, open(t, nil, filepath.Join(dir, "rocketmq-"+name+".pcap"))) {
			if e.Kind == Frame {
				codes = append(codes, e.Frame.Code)
				assert.Equal(t, e.Frame.IsResponse(), e.Request != nil, name)
			}
		}
		assert.Equal(t, want, codes, name)
	}
}
