package remoting

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/memnet"
	"github.com/goddard-mq/goddard/protocol"
)

// The test server's requests.
const (
	echo protocol.Code = iota + 1
	echoSlowly
	measure // answers with the size of the body
	bulky   // answers with 4 MiB
	callBack
	crash
	digest // answers with a checksum of the body
)

var bulkyBody = patterned(4 << 20)

func digestOf(body []byte) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(body))
}

const addr = "127.0.0.1:9000"

type rig struct {
	*Server
	t       *testing.T
	network memnet.Network
	batches atomic.Int32
	reasons chan error
}

type rigHandler struct {
	*rig
	conn *Conn
}

func (h rigHandler) Request(req *protocol.Frame) {
	answer := func(body []byte) *protocol.Frame { return protocol.NewResponse(protocol.Success, nil, body) }
	switch req.Code {
	case echo:
		h.conn.Reply(TicketOf(req), answer(req.Body))
	case echoSlowly:
		h.conn.Go(req, func(req *protocol.Frame) *protocol.Frame {
			time.Sleep(time.Second)
			return answer(req.Body)
		})
	case measure:
		h.conn.Reply(TicketOf(req), answer(binary.BigEndian.AppendUint32(nil, uint32(len(req.Body)))))
	case bulky:
		h.conn.AwaitRoom()
		h.conn.Reply(TicketOf(req), answer(bulkyBody))
	case digest:
		h.conn.Reply(TicketOf(req), answer(digestOf(req.Body)))
	case callBack:
		h.conn.Go(req, func(req *protocol.Frame) *protocol.Frame {
			resp, err := h.conn.Call(context.Background(), protocol.NewRequest(echo, nil, req.Body))
			assert.NoError(h.t, err)
			return resp
		})
	case crash:
		panic("a bug")
	}
}
func (h rigHandler) Drained()            { h.batches.Add(1) }
func (h rigHandler) Closed(reason error) { h.reasons <- reason }

func withRig(t *testing.T, cfg Config, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, reasons: make(chan error, 1000)}
		r.Server = NewServer(cfg, func(c *Conn) Handler { return rigHandler{r, c} })
		l, err := r.network.Listen(addr)
		require.NoError(t, err)
		r.Serve(l)
		test(t, r)
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		r.Shutdown(ctx)
		assert.Zero(t, r.budget.memory(), "the budget leaked")
		assert.Zero(t, r.budget.bulk.Load()+r.budget.spool.used.Load())
	})
}

func (r *rig) dial(cfg Config, accept func(*Conn) Handler) *Conn {
	cfg.Dial = r.network.Dial
	c, err := Dial(r.t.Context(), addr, cfg, accept)
	require.NoError(r.t, err)
	return c
}

func (r *rig) raw() net.Conn {
	c, err := r.network.Dial(r.t.Context(), addr)
	require.NoError(r.t, err)
	return c
}

func (r *rig) call(c *Conn, code protocol.Code, body []byte) *protocol.Frame {
	resp, err := c.Call(r.t.Context(), protocol.NewRequest(code, nil, body))
	require.NoError(r.t, err)
	return resp
}

func encode(code protocol.Code, body []byte) []byte {
	return protocol.NewRequest(code, nil, body).AppendTo(nil)
}

func TestRepliesFindTheirCallsInAnyOrder(t *testing.T) {
	withRig(t, Config{}, func(t *testing.T, r *rig) {
		c := r.dial(Config{Codec: protocol.Binary}, nil)
		var all sync.WaitGroup
		for i := range 3 * slowSlots {
			all.Go(func() {
				body := bytes.Repeat([]byte{byte(i)}, 1+i*97)
				resp := r.call(c, echo+protocol.Code(i%2), body)
				assert.Equal(t, body, resp.Body)
				assert.Equal(t, protocol.JSON, resp.Codec, "a server answers in its own codec")
			})
		}
		all.Wait()
	})
}

func TestOneReadIsOneBatchAndOneWrite(t *testing.T) {
	withRig(t, Config{}, func(t *testing.T, r *rig) {
		c := r.raw()
		oneWay := protocol.NewRequest(echo, nil, []byte("unanswered"))
		oneWay.Flag = protocol.FlagOneWay
		_, err := c.Write(oneWay.AppendTo(bytes.Repeat(encode(echo, []byte("x")), 10)))
		require.NoError(t, err)
		got := make([]byte, 1<<16)
		n, err := c.Read(got)
		require.NoError(t, err)
		assert.Equal(t, bytes.Repeat(protocol.NewResponse(protocol.Success, nil, []byte("x")).AppendTo(nil), 10), got[:n])
		assert.EqualValues(t, 1, r.batches.Load())
	})
}

func TestAFrameMayComeAByteAtATime(t *testing.T) {
	withRig(t, Config{}, func(t *testing.T, r *rig) {
		c, body := r.raw(), bytes.Repeat([]byte("ab"), smallBuffer)
		for _, b := range encode(echo, body) {
			_, err := c.Write([]byte{b})
			require.NoError(t, err)
			time.Sleep(time.Millisecond)
		}
		want := protocol.NewResponse(protocol.Success, nil, body).AppendTo(nil)
		got := make([]byte, len(want))
		_, err := io.ReadFull(c, got)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		time.Sleep(time.Second)
		assert.Zero(t, r.budget.memory(), "a quiet connection gives its buffer back")
	})
}

func TestAServerCallsItsClientAndSignsTheRequest(t *testing.T) {
	sign := func(f *protocol.Frame) { f.Fields = f.Fields.With("Signature", "s") }
	withRig(t, Config{Sign: sign}, func(t *testing.T, r *rig) {
		c := r.dial(Config{}, Answer(func(_ *Conn, req *protocol.Frame) *protocol.Frame {
			return protocol.NewResponse(protocol.Success, nil, []byte(string(req.Body)+req.Fields.Get("Signature")))
		}))
		assert.Equal(t, "signs", string(r.call(c, callBack, []byte("sign")).Body))
		assert.Equal(t, protocol.RequestCodeNotSupported, r.call(r.dial(Config{}, nil), callBack, nil).Code)
	})
}

func TestABadFrameClosesOnlyItsConnection(t *testing.T) {
	withRig(t, Config{}, func(t *testing.T, r *rig) {
		good := r.dial(Config{}, nil)
		for want, bad := range map[string]string{
			"the limit is":  "\x01\x00\x00\x00",
			"TLS handshake": "\x16\x03\x01\x02\x00",
			"expected {":    "\x00\x00\x00\x05\x00\x00\x00\x01x",
		} {
			c := r.raw()
			_, err := c.Write(append(encode(echo, []byte("before")), bad...))
			require.NoError(t, err)
			answered, err := io.ReadAll(c)
			require.NoError(t, err)
			assert.Contains(t, string(answered), "before")
			assert.ErrorContains(t, <-r.reasons, want)
		}
		assert.Equal(t, protocol.SystemError, r.call(good, crash, nil).Code)
		assert.NoError(t, r.call(good, echo, nil).Err())
	})
}

func TestAReplyThatThePeerWouldRejectBecomesAnError(t *testing.T) {
	withRig(t, Config{MaxFrame: 1 << 20}, func(t *testing.T, r *rig) {
		assert.ErrorContains(t, r.call(r.dial(Config{}, nil), bulky, nil).Err(), "over the limit of 1048576")
	})
}

func TestIdleConnectionsAreClosedAndClientsDialAgain(t *testing.T) {
	withRig(t, Config{MaxIdle: 2 * time.Minute}, func(t *testing.T, r *rig) {
		client := NewClient(Config{Dial: r.network.Dial}, nil)
		ping := func() {
			_, err := client.Call(t.Context(), addr, protocol.NewRequest(echo, nil, nil))
			require.NoError(t, err)
		}
		for range 3 {
			ping()
			time.Sleep(119 * time.Second)
		}
		assert.Empty(t, r.reasons)
		time.Sleep(2 * time.Second)
		assert.ErrorIs(t, <-r.reasons, ErrIdle)
		ping()
		require.NoError(t, client.Close())
		assert.ErrorIs(t, client.Notify(t.Context(), addr, protocol.NewRequest(echo, nil, nil)), ErrClosed)
	})
}

func TestAnnouncingAFrameReservesNothing(t *testing.T) {
	withRig(t, Config{}, func(t *testing.T, r *rig) {
		start := encode(measure, make([]byte, 15<<20))[:1000]
		for range 500 {
			_, err := r.raw().Write(start)
			require.NoError(t, err)
		}
		time.Sleep(time.Minute)
		assert.Zero(t, r.budget.memory())
		assert.Empty(t, r.reasons)
	})
}

func TestShutdownAnswersWhatItHasRead(t *testing.T) {
	withRig(t, Config{}, func(t *testing.T, r *rig) {
		c := r.dial(Config{}, nil)
		time.AfterFunc(time.Second/2, func() { r.Shutdown(context.Background()) })
		assert.Equal(t, "late", string(r.call(c, echoSlowly, []byte("late")).Body))
		assert.ErrorIs(t, <-r.reasons, ErrClosed)
		_, err := c.Call(t.Context(), protocol.NewRequest(echo, nil, nil))
		assert.Error(t, err)
	})
}

func TestDrainWaitsForTheSlowRequestsOfPeersThatHaveLeft(t *testing.T) {
	withRig(t, Config{}, func(t *testing.T, r *rig) {
		c, began := r.raw(), time.Now()
		_, err := c.Write(encode(echoSlowly, nil))
		require.NoError(t, err)
		require.NoError(t, c.Close())
		synctest.Wait()
		r.Drain(t.Context())
		assert.Equal(t, time.Second, time.Since(began))
	})
}
