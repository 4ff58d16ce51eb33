package sdkload

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/goddard-mq/goddard/protocol/messaging"
)

const (
	frameHead     = 9
	messageHead   = 5 // gRPC's flag and length
	maxFrame      = 16 << 10
	defaultWindow = 1<<16 - 1
	ourWindow     = 1 << 20 // the Java SDK's, for the connection and for each stream
	maxInput      = 256 << 10
)

// A call is one stream. The conn calls its functions as replies arrive.
type call struct {
	method  string
	timeout time.Duration
	open    bool               // the client's side stays open, as Telemetry's does
	message func([]byte) error // is lent each reply
	end     func() error       // follows the trailers, if they say OK; may be nil

	partial  []byte // the start of a reply that spans frames
	answered bool
}

// A conn is a client's HTTP/2 connection. One goroutine drives it: start queues calls, and
// exchange writes them all at once, reads once, and handles every whole frame.
//
// A request must fit one frame, and a stream's replies must fit ourWindow.
type conn struct {
	socket   net.Conn
	unwatch  func() bool
	metadata *metadata
	decoder  *hpack.Decoder
	calls    map[uint32]*call
	nextID   uint32
	now      time.Time // of the latest read

	in, out    []byte
	blocked    [][]byte // DATA frames that wait for the connection's window
	sendWindow int
	unreported int // bytes received since the last WINDOW_UPDATE
	pinging    bool

	// Of the header block that is being read.
	endsStream     bool
	status, detail string
}

func dial(ctx context.Context, addr string, secure bool, clientID string) (*conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	c := &conn{
		socket: socket, metadata: newMetadata(clientID, secure), calls: map[uint32]*call{}, nextID: 3, now: time.Now(),
		in: make([]byte, 0, 2<<10), sendWindow: defaultWindow,
	}
	c.unwatch = context.AfterFunc(ctx, func() { _ = socket.Close() })
	if secure {
		// The Java SDK verifies no certificate either, and it has no post-quantum key exchange.
		c.socket = tls.Client(socket, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2"}, CurvePreferences: []tls.CurveID{tls.X25519}})
	}
	c.decoder = hpack.NewDecoder(defaultTableSize, c.noteHeader)
	var settings []byte
	for _, s := range []http2.Setting{
		{ID: http2.SettingEnablePush}, {ID: http2.SettingMaxConcurrentStreams},
		{ID: http2.SettingInitialWindowSize, Val: ourWindow}, {ID: http2.SettingMaxHeaderListSize, Val: 8192},
	} {
		settings = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(settings, uint16(s.ID)), s.Val)
	}
	c.out = append(c.out, messaging.Preface...)
	c.queueFrame(http2.FrameSettings, 0, settings)
	c.queueWindowUpdate(ourWindow - defaultWindow)
	return c, nil
}

func (c *conn) close() {
	c.unwatch()
	_ = c.socket.Close() // every reply that matters has been read
}

func appendFrameHead(b []byte, size int, kind http2.FrameType, flags http2.Flags, stream uint32) []byte {
	return binary.BigEndian.AppendUint32(append(b, byte(size>>16), byte(size>>8), byte(size), byte(kind), byte(flags)), stream)
}

// queueFrame queues a frame of the connection itself.
func (c *conn) queueFrame(kind http2.FrameType, flags http2.Flags, payload []byte) {
	c.out = append(appendFrameHead(c.out, len(payload), kind, flags, 0), payload...)
}

func (c *conn) queueWindowUpdate(size int) {
	c.queueFrame(http2.FrameWindowUpdate, 0, binary.BigEndian.AppendUint32(nil, uint32(size)))
}

// start queues a call with a copy of its request.
func (c *conn) start(k *call, request []byte) {
	id := c.nextID
	c.nextID += 2
	c.calls[id] = k

	at := len(c.out)
	c.out = c.metadata.appendBlock(append(c.out, make([]byte, frameHead)...), k.method, c.now, k.timeout)
	appendFrameHead(c.out[:at], len(c.out)-at-frameHead, http2.FrameHeaders, http2.FlagHeadersEndHeaders, id)

	flags, size := http2.FlagDataEndStream, messageHead+len(request)
	if k.open {
		flags = 0
	}
	at = len(c.out)
	c.out = append(appendFrameHead(c.out, size, http2.FrameData, flags, id), 0)
	c.out = append(binary.BigEndian.AppendUint32(c.out, uint32(len(request))), request...)
	if len(c.blocked) == 0 && size <= c.sendWindow {
		c.sendWindow -= size
		return
	}
	c.blocked = append(c.blocked, slices.Clone(c.out[at:]))
	c.out = c.out[:at]
}

// exchange returns os.ErrDeadlineExceeded if nothing has come by the deadline, and can then be called again.
func (c *conn) exchange(deadline time.Time) error {
	if len(c.out) > 0 {
		if _, err := c.socket.Write(c.out); err != nil {
			return err
		}
		c.out = c.out[:0]
	}
	if err := c.socket.SetReadDeadline(deadline); err != nil {
		return err
	}
	n, err := c.socket.Read(c.in[len(c.in):cap(c.in)])
	c.now = time.Now()
	if errors.Is(err, io.EOF) {
		return errors.New("the server closed the connection")
	} else if err != nil {
		return err
	}
	c.in = c.in[:len(c.in)+n]
	if len(c.in) == cap(c.in) && cap(c.in) < maxInput {
		c.in = slices.Grow(c.in, len(c.in))
	}
	rest, err := c.handleFrames(c.in)
	c.in = c.in[:copy(c.in, rest)]
	return err
}

// runUntil exchanges frames until done holds, and fails if the server is silent for patience.
func (c *conn) runUntil(done func() bool) error {
	for !done() {
		if err := c.exchange(time.Now().Add(patience)); errors.Is(err, os.ErrDeadlineExceeded) {
			return fmt.Errorf("the server has been silent for %v, with %d calls open", patience, len(c.calls))
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (c *conn) handleFrames(in []byte) (rest []byte, _ error) {
	for len(in) >= frameHead {
		head := http2.FrameHeader{
			Length: binary.BigEndian.Uint32(in) >> 8, Type: http2.FrameType(in[3]), Flags: http2.Flags(in[4]),
			StreamID: binary.BigEndian.Uint32(in[5:]),
		}
		end := frameHead + int(head.Length)
		if head.Length > maxFrame {
			return nil, fmt.Errorf("the server sent too large a frame: %v", head)
		} else if len(in) < end {
			break
		}
		if err := c.handleFrame(head, in[frameHead:end]); err != nil {
			return nil, err
		}
		in = in[end:]
	}
	return in, nil
}

func (c *conn) handleFrame(head http2.FrameHeader, payload []byte) error {
	isAck := head.Flags.Has(http2.FlagPingAck) // SETTINGS has the same flag
	switch head.Type {
	case http2.FrameData, http2.FrameHeaders, http2.FrameContinuation:
		return c.handleReply(head, payload)
	case http2.FrameSettings:
		for ; len(payload) >= 6; payload = payload[6:] {
			if http2.SettingID(binary.BigEndian.Uint16(payload)) == http2.SettingHeaderTableSize {
				c.metadata.resize(int(binary.BigEndian.Uint32(payload[2:])))
			}
		}
		if !isAck {
			c.queueFrame(http2.FrameSettings, http2.FlagSettingsAck, nil)
		}
	case http2.FramePing:
		if isAck {
			c.pinging = false
		} else {
			c.queueFrame(http2.FramePing, http2.FlagPingAck, payload)
		}
	case http2.FrameWindowUpdate:
		if head.StreamID == 0 && len(payload) == 4 {
			c.widen(int(binary.BigEndian.Uint32(payload)))
		}
	case http2.FrameRSTStream:
		if k := c.calls[head.StreamID]; k != nil {
			return fmt.Errorf("%s: the server reset the stream with code %x", k.method, payload)
		}
	case http2.FrameGoAway:
		return fmt.Errorf("the server sent GOAWAY %.200q", payload)
	}
	return nil
}

func (c *conn) widen(size int) {
	c.sendWindow += size
	for len(c.blocked) > 0 && len(c.blocked[0])-frameHead <= c.sendWindow {
		c.sendWindow -= len(c.blocked[0]) - frameHead
		c.out = append(c.out, c.blocked[0]...)
		c.blocked = c.blocked[1:]
	}
}

func (c *conn) handleReply(head http2.FrameHeader, payload []byte) error {
	k := c.calls[head.StreamID]
	if k == nil || head.Flags.Has(http2.FlagDataPadded) {
		return fmt.Errorf("the server sent a frame that is padded or belongs to no call: %v", head)
	}
	var err error
	if head.Type == http2.FrameData {
		c.noteData(len(payload))
		err = k.handleData(payload)
	} else {
		err = c.handleHeaders(k, head, payload)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", k.method, err)
	}
	return nil
}

// noteData returns the window by halves, and keeps one ping in flight while data
// arrives, with which the Java SDK measures the connection.
func (c *conn) noteData(size int) {
	c.unreported += size
	if c.unreported >= ourWindow/2 {
		c.queueWindowUpdate(c.unreported)
		c.unreported = 0
	}
	if !c.pinging {
		c.queueFrame(http2.FramePing, 0, make([]byte, 8))
		c.pinging = true
	}
}

func (k *call) handleData(data []byte) error {
	if len(k.partial) > 0 {
		data = append(k.partial, data...)
	}
	for len(data) >= messageHead {
		end := messageHead + int(binary.BigEndian.Uint32(data[1:]))
		if len(data) < end {
			break
		}
		k.answered = true
		if err := k.message(data[messageHead:end]); err != nil {
			return err
		}
		data = data[end:]
	}
	k.partial = append(k.partial[:0], data...)
	return nil
}

func (c *conn) handleHeaders(k *call, head http2.FrameHeader, block []byte) error {
	if head.Type == http2.FrameHeaders {
		c.endsStream, c.status, c.detail = head.Flags.Has(http2.FlagHeadersEndStream), "", ""
		if head.Flags.Has(http2.FlagHeadersPriority) {
			block = block[min(5, len(block)):]
		}
	}
	if _, err := c.decoder.Write(block); err != nil || !head.Flags.Has(http2.FlagHeadersEndHeaders) {
		return err
	}
	if err := c.decoder.Close(); err != nil || !c.endsStream {
		return err
	}
	delete(c.calls, head.StreamID)
	switch {
	case c.status != "0":
		return fmt.Errorf("gRPC status %q %.300q", c.status, c.detail)
	case k.open || !k.answered || len(k.partial) > 0:
		return errors.New("the server ended the stream early")
	case k.end != nil:
		return k.end()
	}
	return nil
}

func (c *conn) noteHeader(field hpack.HeaderField) {
	switch field.Name {
	case "grpc-status":
		c.status = field.Value
	case "grpc-message":
		c.detail = field.Value
	}
}
