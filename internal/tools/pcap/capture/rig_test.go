package capture

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
	"github.com/goddard-mq/goddard/protocol"
)

const (
	client = "10.0.0.2:40000"
	broker = "10.0.0.1:10911"
)

func open(t require.TestingT, stdin io.Reader, paths ...string) *Reader {
	if stdin != nil {
		paths = append(paths, "-")
	}
	r, err := Open(stdin, paths...)
	require.NoError(t, err)
	return r
}

// drain returns all events, and checks that the reader's accounts end at zero.
func drain(t require.TestingT, r *Reader) (events []*Event) {
	defer r.Close()
	for e, err := range r.All() {
		require.NoError(t, err)
		events = append(events, e)
	}
	require.Equal(t, [4]int{}, [4]int{r.held, r.buffered, r.pending, r.dials.Len()})
	return events
}

func read(t require.TestingT, c *synth.Capture) []*Event { return drain(t, open(t, c.Reader())) }

// outline describes each event in a few words.
func outline(events []*Event) (lines []string) {
	for _, e := range events {
		line := map[bool]string{true: "> ", false: "< "}[e.FromClient]
		switch e.Kind {
		case Opened:
			line += fmt.Sprint("opened ", e.Conn.Protocol, " ", e.Conn.Server)
		case Closed:
			line += "closed: " + string(e.Why)
		case Frame, Partial:
			if line += e.Frame.Name(); e.Request != nil {
				line += " to " + e.Request.Frame.Name()
			}
			if e.Kind == Partial {
				line += " in part: " + string(e.Why)
			}
		case Replication:
			line += fmt.Sprint(e.HA.Name(), " ", e.HA.Offset, " with ", len(e.Records))
		case Gap:
			line += fmt.Sprint("gap ", e.Size, ": ", e.Why)
		case Skipped:
			line += fmt.Sprint("skipped ", e.Size, ": ", e.Why)
		case DialFailed:
			line += fmt.Sprint("dial of ", e.Conn.Server, " failed after ", e.Lasted, ": ", e.Why)
		case Stalled:
			line += fmt.Sprint("stalled for ", e.Lasted)
		case Unanswered:
			line += fmt.Sprint("unanswered ", nameOf(e.Request), ": ", e.Why)
		case CallPart:
			line += outlineCall(e)
		case GoAway:
			line += "going away " + e.Detail
		case TelemetryReset:
			line += "reset " + e.Detail
		}
		lines = append(lines, line)
	}
	return lines
}

func nameOf(e *Event) string {
	if e.Call != nil {
		return e.Call.Name()
	}
	return e.Frame.Name()
}

func outlineCall(e *Event) string {
	c, line := e.Call, e.Call.Name()
	if e.Request != nil {
		line += " to " + nameOf(e.Request)
	}
	if len(c.Messages) != 1 {
		line += fmt.Sprint(" of ", len(c.Messages))
	}
	if c.OneWay {
		line += " one-way"
	}
	if c.Inferred && !c.Reply {
		line += " by its content"
	}
	if e.Why != "" {
		line += " in part: " + string(e.Why)
	}
	return line
}

// frames returns the bytes of each whole frame.
func frames(events []*Event) (all []string) {
	for _, e := range events {
		switch e.Kind {
		case Frame:
			all = append(all, string(e.Frame.AppendTo(nil)))
		case Replication:
			all = append(all, string(e.HA.AppendTo(nil)))
		}
	}
	return all
}

func route() *protocol.Frame {
	return synth.Request(protocol.GetRouteInfoByTopic, "", "topic", "orders")
}
func ok() *protocol.Frame { return synth.Reply(0, "") }

// exchange is a whole connection with that many calls.
func exchange(from, to string, calls int) *synth.Capture {
	c := synth.New()
	conn := c.Dial(from, to)
	for range calls {
		conn.Call(route(), ok())
	}
	conn.Close(synth.Client)
	return c
}

func save(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "capture")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}
