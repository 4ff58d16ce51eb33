package record

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"

	"github.com/goddard-mq/goddard/protocol"
)

// An Editor is shown each frame that a side sends, and returns the body to pass
// on. The frame is valid until it returns. The two sides call it concurrently.
type Editor func(from Side, f *protocol.Frame) (body []byte)

// Splice joins two connections until both are done or ctx ends, and closes them.
func Splice(ctx context.Context, client, server net.Conn, edit Editor) {
	hangUp := func() { _, _ = client.Close(), server.Close() }
	defer context.AfterFunc(ctx, hangUp)()
	var up sync.WaitGroup
	up.Go(func() {
		pump(server, client, Client, edit)
		// A full close could reset the connection before the server has read
		// a client's last one-way requests.
		_ = CloseWrite(server)
	})
	pump(client, server, Server, edit)
	// If it is the client that left, its last requests are still to be passed on.
	_, _ = io.Copy(io.Discard, server)
	hangUp()
	up.Wait()
}

// pump passes frames on until either side fails. From the first bytes that are
// not a frame it only copies, and leaves the judging to the peer.
func pump(to io.Writer, from io.Reader, side Side, edit Editor) {
	in := bufio.NewReader(from)
	var f protocol.Frame
	for {
		prefix, err := in.Peek(protocol.PrefixSize)
		size, malformed := protocol.Size(prefix, protocol.MaxFrame)
		if edit == nil || err != nil || malformed != nil {
			_, _ = in.WriteTo(to)
			return
		}
		// The buffer grows as bytes arrive, whatever length the peer announced.
		var whole bytes.Buffer
		if _, err := io.CopyN(&whole, in, int64(size)); err != nil {
			_, _ = whole.WriteTo(to)
			return
		}
		raw := whole.Bytes()
		if f.Decode(raw) == nil {
			head := len(raw) - len(f.Body)
			raw = append(raw[:head], edit(side, &f)...)
			binary.BigEndian.PutUint32(raw, uint32(len(raw)-4))
		}
		if _, err := to.Write(raw); err != nil {
			return
		}
	}
}

// Reroute replaces addresses in a JSON body. It edits the body as text, so that
// the client still gets the server's own spelling of JSON.
func Reroute(body []byte, addresses map[string]string) []byte {
	var pairs []string
	for from, to := range addresses {
		pairs = append(pairs, strconv.Quote(from), strconv.Quote(to))
	}
	return []byte(strings.NewReplacer(pairs...).Replace(string(body)))
}
