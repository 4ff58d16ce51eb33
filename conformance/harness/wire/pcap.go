package wire

import (
	"context"
	"errors"
	"io"
	"net"

	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
)

// keptBytes limits the pcap. It keeps the start, without which nothing replays.
const keptBytes = 32 << 20

// Watch adds the bytes of a connection to a server to the tap's pcap.
func (t *Tap) Watch(conn net.Conn) net.Conn { return t.packets.Watch(conn) }

// Dial returns a watched connection to a server.
func (t *Tap) Dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: record.DialTimeout}).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return t.Watch(conn), nil
}

// WritePcap writes what has passed over the relays and the watched connections.
func (t *Tap) WritePcap(w io.Writer) error {
	var err error
	t.packets.Between(func() { _, err = w.Write(t.pcap) })
	return err
}

type pcapBuffer []byte

// Write refuses a packet's record at its header, so the file ends on a whole one.
func (b *pcapBuffer) Write(p []byte) (int, error) {
	const recordHeader = 16
	if len(*b) >= keptBytes && len(p) == recordHeader {
		return 0, errors.New("the pcap is full")
	}
	*b = append(*b, p...)
	return len(p), nil
}
