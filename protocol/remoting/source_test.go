package remoting

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/memnet"
	"github.com/goddard-mq/goddard/protocol"
)

// loans counts what all of a test's lenders have out.
type loans struct{ open, unreleased, lentBytes atomic.Int64 }

// fickleLender lends in small pieces, and now and then not at all.
type fickleLender struct {
	*loans
	t      *testing.T
	random *rand.Rand
	data   []byte
	broken bool
}

func (l *fickleLender) Len() int       { return len(l.data) }
func (l *fickleLender) Footprint() int { return 100 }
func (l *fickleLender) Release()       { l.unreleased.Add(-1) }
func (l *fickleLender) Return()        { l.open.Add(-1) }

func (l *fickleLender) Copy(dst []byte, from int) error {
	assert.Zero(l.t, l.open.Load(), "a copy may wait for the lock that a loan holds")
	if l.broken {
		return errors.New("it is gone")
	}
	copy(dst, l.data[from:][:len(dst)])
	return nil
}

func (l *fickleLender) Lend(dst [][]byte, from int, first bool) [][]byte {
	assert.Equal(l.t, first, l.open.Load() == 0)
	before := len(dst)
	for from < len(l.data) && len(dst) < cap(dst) && !l.broken && l.random.IntN(300) > 0 {
		piece := l.data[from:min(len(l.data), from+1+l.random.IntN(3000))]
		dst, from = append(dst, piece), from+len(piece)
		l.lentBytes.Add(int64(len(piece)))
	}
	if len(dst) > before {
		l.open.Add(1)
	}
	return dst
}

func TestSourcesReachThePeerWholeAndInOrder(t *testing.T) {
	var network memnet.Network
	data := patterned(3 << 20)
	for name, listen := range map[string]func() (net.Listener, error){
		"tcp":  func() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") },
		"pipe": func() (net.Listener, error) { return network.Listen(addr) },
	} {
		t.Run(name, func(t *testing.T) {
			var all loans
			s := NewServer(Config{}, Answer(func(c *Conn, req *protocol.Frame) *protocol.Frame {
				if req.Code == echo {
					return protocol.NewResponse(protocol.Success, nil, data[:req.Opaque])
				}
				all.unreleased.Add(1)
				body := &fickleLender{&all, t, rand.New(rand.NewPCG(uint64(req.Opaque), 0)), data[:req.Opaque], req.Code == crash}
				c.ReplyFrom(TicketOf(req), protocol.NewResponse(protocol.Success, nil, nil), body)
				return nil
			}))
			l, err := listen()
			require.NoError(t, err)
			s.Serve(l)
			c, err := network.Dial(t.Context(), addr)
			if name == "tcp" {
				c, err = net.Dial("tcp", l.Addr().String())
			}
			require.NoError(t, err)

			random := rand.New(rand.NewPCG(1, 2))
			var asked, want []byte
			for range 300 {
				req := protocol.NewRequest([]protocol.Code{echo, bulky, bulky}[random.IntN(3)], nil, nil)
				req.Opaque = int32(random.IntN([]int{1, 100, 5000, 50_000, len(data)}[random.IntN(41)/10]))
				resp := protocol.NewResponse(protocol.Success, nil, data[:req.Opaque])
				if resp.Opaque = req.Opaque; random.IntN(20) == 0 {
					req.Flag = protocol.FlagOneWay
				} else {
					want = resp.AppendTo(want)
				}
				asked = req.AppendTo(asked)
			}
			go func() { _, _ = c.Write(asked) }()
			got := make([]byte, len(want))
			_, err = io.ReadFull(c, got)
			require.NoError(t, err)
			require.True(t, bytes.Equal(want, got))
			assert.Equal(t, name == "tcp" && hasDirectIO, all.lentBytes.Load() > 0)

			_, err = c.Write((&protocol.Frame{Code: crash, Opaque: 5000}).AppendTo(nil))
			require.NoError(t, err)
			rest, _ := io.ReadAll(c)
			assert.Less(t, len(rest), 200, "a body that cannot be read ends the connection")
			s.Shutdown(context.Background())
			assert.Zero(t, all.open.Load())
			assert.Zero(t, all.unreleased.Load())
			assert.Zero(t, s.budget.memory())
		})
	}
}
