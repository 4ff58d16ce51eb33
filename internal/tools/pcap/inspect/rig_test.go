package inspect

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
	"github.com/goddard-mq/goddard/protocol"
)

const (
	client  = "10.0.0.2:40000"
	broker  = "10.0.0.1:10911"
	namesrv = "10.0.0.1:9876"
)

// A source opens a capture, any number of times.
type source func() (*capture.Reader, error)

func recorded(name string) source {
	return func() (*capture.Reader, error) { return capture.Open(nil, "../testdata/"+name+".pcap.gz") }
}

func madeUp(c *synth.Capture) source {
	return func() (*capture.Reader, error) { return capture.Open(c.Reader(), "-") }
}

// called is a capture of one request and its reply.
func called(request, reply *protocol.Frame) source {
	c := synth.New()
	c.Dial(client, broker).Call(request, reply)
	return madeUp(c)
}

func (open source) print(t *testing.T, criteria Criteria, p *Printer, format Format) (string, Summary) {
	t.Helper()
	filter, err := NewFilter(criteria)
	require.NoError(t, err)
	pass := func(w io.Writer) Summary {
		r, err := open()
		require.NoError(t, err)
		defer r.Close()
		summary, err := Scan(t.Context(), r, filter, p.Timeline(w, format))
		require.NoError(t, err)
		return summary
	}
	if filter.Learns() {
		pass(io.Discard)
		filter.Rewind()
	}
	var out bytes.Buffer
	summary := pass(&out)
	return out.String(), summary
}

func (open source) summary(t *testing.T) Summary {
	t.Helper()
	_, summary := open.print(t, Criteria{}, &Printer{}, Lines)
	return summary
}

// everything returns all that can be printed about a capture.
func (open source) everything(t *testing.T, p *Printer) string {
	t.Helper()
	text, summary := open.print(t, Criteria{}, p, Detailed)
	var out bytes.Buffer
	summary.Print(&out)
	return text + out.String()
}

type object struct {
	Frame                                                       int
	Name, Step, Src, Dst, Compression, InflateError, BodyFormat string
	Protocol, Topic, Group, Client                              string
	Response                                                    bool
	ExtFields, Properties                                       map[string]string
	Body                                                        any
}

func (open source) objects(t *testing.T, criteria Criteria) (all []object) {
	t.Helper()
	text, _ := open.print(t, criteria, &Printer{}, JSON)
	for line := range strings.Lines(text) {
		var o object
		require.NoError(t, json.Unmarshal([]byte(line), &o), line)
		all = append(all, o)
	}
	return all
}

// dig follows keys and indexes into decoded JSON.
func dig(v any, path ...any) any {
	for _, step := range path {
		if key, ok := step.(string); ok {
			v = v.(map[string]any)[key]
		} else {
			v = v.([]any)[step.(int)]
		}
	}
	return v
}

func ok() *protocol.Frame { return synth.Reply(0, "") }
