package page

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/inspect"
	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
	"github.com/goddard-mq/goddard/protocol"
)

const markup = `</script><img src=x onerror="window.owned=1"><!--`

func write(t *testing.T, in io.Reader, title string, secrets bool, replay *Replay) string {
	t.Helper()
	r, err := capture.Open(in, "-")
	require.NoError(t, err)
	all, err := inspect.NewFilter(inspect.Criteria{})
	require.NoError(t, err)
	var out strings.Builder
	w := New(&out, secrets)
	summary, err := inspect.Scan(t.Context(), r, all, w.Add)
	require.NoError(t, err)
	require.NoError(t, w.Finish(title, summary, replay))
	return out.String()
}

// hostile has markup and a secret wherever a capture or a replay can put them.
func hostile(t *testing.T, secrets bool) string {
	c := synth.New()
	conn := c.Dial("10.0.0.2:40000", "10.0.0.1:10911")
	conn.Call(synth.Request(protocol.SendMessage, markup, "topic", markup, "producerGroup", markup, markup, markup, "Signature", "hunter2",
		"properties", "KEYS\x01"+markup), &protocol.Frame{Flag: protocol.FlagResponse, Code: 1, Remark: []byte(markup + "\u202e")})
	conn.Call(synth.Request(protocol.GetRouteInfoByTopic, "", "topic", markup), synth.Reply(protocol.TopicNotExist, `{"n":9007199254740993}`))
	return write(t, c.Reader(), markup, secrets, &Replay{Counts: map[Verdict]int{Different: 1, Same: 1}, Outcomes: []Outcome{{
		Frame: 1, Name: "SEND_MESSAGE", Verdict: Different, Reason: markup, Reply: markup,
		Fields: []Difference{{markup, markup, markup}, {"body/accounts/0/secretKey", "hunter2", "hunter2!"}},
	}}})
}

// unpacked returns the content of a page's blocks.
func unpacked(t *testing.T, page string) string {
	var all bytes.Buffer
	for _, block := range regexp.MustCompile(`octet-stream" class="\w+">([^<]*)<`).FindAllStringSubmatch(page, -1) {
		r, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(block[1])))
		require.NoError(t, err)
		_, err = all.ReadFrom(r)
		require.NoError(t, err)
	}
	return all.String()
}

func TestTheCaptureIsNeverMarkup(t *testing.T) {
	page := hostile(t, false)
	assert.NotContains(t, page, "onerror")
	assert.Contains(t, unpacked(t, page), "onerror")
	assert.NotRegexp(t, `innerHTML|https?://|\b(src|href)=`, page)
}

func TestSecretsAreNotInTheFile(t *testing.T) {
	assert.NotContains(t, unpacked(t, hostile(t, false)), "hunter2")
	assert.Equal(t, 3, strings.Count(unpacked(t, hostile(t, true)), "hunter2"))
}

func TestEventsBeyondTheLimitAreCounted(t *testing.T) {
	var out strings.Builder
	w := New(&out, false)
	w.count = MaxRows - 1
	for range 3 {
		require.NoError(t, w.Add(inspect.Selected{Event: &capture.Event{Kind: capture.Gap, Conn: &capture.Conn{}, Why: capture.Lost}}))
	}
	require.NoError(t, w.Finish("", inspect.Summary{}, nil))
	assert.Equal(t, 1, strings.Count(unpacked(t, out.String()), string(capture.Lost)))
	assert.Contains(t, unpacked(t, out.String()), "leaves out 2")
}

func TestTheReportHasEachIncidentsCauseAndItsFrames(t *testing.T) {
	files, err := filepath.Glob("../../../../pcaps/incidents/*/*.pcap.gz")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, path := range files {
		file, err := os.ReadFile(path)
		require.NoError(t, err)
		content := unpacked(t, write(t, bytes.NewReader(file), "", false, nil))
		var about struct{ Summary inspect.Summary }
		require.NoError(t, json.Unmarshal([]byte(content[strings.LastIndex(content, `{"conns":`):]), &about))
		require.NotEmpty(t, about.Summary.Causes, path)
		for _, frame := range about.Summary.Causes[0].Frames {
			assert.Contains(t, content, fmt.Sprintf(`"frame":%d,`, frame), "%s links to a frame that the page has", path)
		}
	}
}

func TestDLedgerMembersHaveLanesAndTheirRepliesHaveOutcomes(t *testing.T) {
	file, err := os.ReadFile("../testdata/dledger.pcap.gz")
	require.NoError(t, err)
	content := unpacked(t, write(t, bytes.NewReader(file), "group", false, nil))
	for n := range 3 {
		assert.Equal(t, 1, strings.Count(content, fmt.Sprintf(`{"role":"DLedger broker-a","name":"n%d"}`, n)))
	}
	assert.Regexp(t, fmt.Sprintf(`,%d,\d+,"ACCEPT"`, isReply), content)
	assert.Contains(t, content, `"body":"order 2, password=***"`)
	assert.NotContains(t, content, "hunter2")
}

func TestGRPCClientsAndTheirProxyHaveLanes(t *testing.T) {
	file, err := os.ReadFile("../testdata/grpc.pcap.gz")
	require.NoError(t, err)
	content := unpacked(t, write(t, bytes.NewReader(file), "grpc", false, nil))
	assert.Contains(t, content, `{"role":"proxy","name":"127.0.0.1:8081"}`)
	assert.Len(t, regexp.MustCompile(`"role":"client","name":"\w+@\d+@\d@`).FindAllString(content, -1), 3)
	assert.Regexp(t, fmt.Sprintf(`,%d,\d+,"MESSAGE_NOT_FOUND"`, isReply|isLongPoll), content)
	assert.Regexp(t, fmt.Sprintf(`,%d,\d+,"TOPIC_NOT_FOUND"`, isReply|isFailed), content)
	assert.NotContains(t, content, "not-a-token")
}
