package capture

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
)

func TestFailedDials(t *testing.T) {
	const other = "10.0.0.9:10911"
	syn := func(conn *synth.Conn) {
		conn.Segment(synth.Client, synth.SYN, nil)
		conn.Seq[synth.Client]-- // so that the next one is a retransmission
	}
	for name, test := range map[string]struct {
		dial func(*synth.Capture, *synth.Conn)
		want []string
	}{
		"refused": {func(c *synth.Capture, _ *synth.Conn) { c.Refuse(client, other) },
			[]string{"< dial of " + other + " failed after 1ms: " + string(Refused)}},
		"refused, and captured twice": {func(c *synth.Capture, _ *synth.Conn) {
			c.Refuse(client, other)
			c.Packets = append(c.Packets, c.Packets[len(c.Packets)-2:]...)
		}, []string{"< dial of " + other + " failed after 1ms: " + string(Refused)}},
		"sent again and again": {func(c *synth.Capture, conn *synth.Conn) {
			for range 4 {
				syn(conn)
				c.Wait(2 * time.Second)
			}
		}, []string{"> dial of " + other + " failed after 3s: " + string(NoAnswer)}},
		"given up": {func(_ *synth.Capture, conn *synth.Conn) {
			syn(conn)
			conn.Segment(synth.Client, synth.RST, nil)
		}, []string{"> dial of " + other + " failed after 1ms: " + string(NoAnswer)}},
		"cut off by the capture's end": {func(_ *synth.Capture, conn *synth.Conn) { syn(conn) }, nil},
		"accepted, and then reset": {func(_ *synth.Capture, conn *synth.Conn) {
			conn.Open().Segment(synth.Server, synth.RST, nil)
		}, nil},
		"only the client's direction": {func(c *synth.Capture, conn *synth.Conn) {
			conn.Segment(synth.Client, synth.SYN, nil)
			conn.Segment(synth.Client, synth.ACK, nil)
			c.Wait(time.Minute)
			conn.Segment(synth.Client, synth.ACK, nil)
		}, nil},
	} {
		c := exchange(client, broker, 1)
		before := len(read(t, c))
		test.dial(c, c.Join(client, other))
		assert.Equal(t, test.want, outline(read(t, c)[before:]), name)
	}
}

func TestACaptureOfOnlyRefusalsSaysSo(t *testing.T) {
	c := synth.New()
	c.Refuse(client, broker)
	c.Refuse(client, broker)
	var last error
	for _, err := range open(t, c.Reader()).All() {
		last = err
	}
	assert.ErrorContains(t, last, "2 of the connections were refused or got no answer, the first of them at "+broker)
}

func TestAClosedWindowIsAStallIfItLasts(t *testing.T) {
	c := synth.New()
	c.Step = 0
	conn := c.Dial(client, broker)
	conn.Call(route(), ok())
	for _, lasts := range []time.Duration{100 * time.Millisecond, 2 * time.Second} {
		for _, full := range []bool{true, true, false} {
			conn.Full[synth.Server] = full
			conn.Segment(synth.Server, synth.ACK, nil)
			c.Wait(lasts / 2)
		}
	}
	conn.Full[synth.Client] = true
	conn.Segment(synth.Client, synth.ACK, nil)
	c.Wait(time.Minute)
	conn.Segment(synth.Server, synth.RST, nil)
	assert.Equal(t, []string{"< stalled for 2s", "> stalled for 1m0s", "< closed: " + string(Reset)}, outline(read(t, c))[3:])
}
