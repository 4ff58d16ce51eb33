package proxy

import (
	"io"
	"log/slog"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/proxy/internal/grpcapi"
)

// endless is a peer that never stops sending.
type endless struct{ net.Conn }

func (endless) Read(p []byte) (int, error) { return len(p), nil }
func (endless) RemoteAddr() net.Addr       { return new(net.TCPAddr) }
func (endless) Close() error               { return nil }

func TestRequestsInMemoryAreLimited(t *testing.T) {
	h := newHandover(nil, slog.New(slog.DiscardHandler))
	h.maxUnhandled = 8 << 20
	read := func(c net.Conn, n int64) error {
		_, err := io.CopyN(io.Discard, c, n)
		return err
	}
	heavy, light := newClientConn(endless{}, h), newClientConn(endless{}, h)
	for range 10 {
		require.NoError(t, read(heavy, 4<<20))
		heavy.RemoteAddr().(grpcapi.Origin).Handled(4 << 20)
	}
	require.ErrorIs(t, read(heavy, 9<<20), errTooMuch)
	require.NoError(t, read(light, 1<<10))
	require.NoError(t, heavy.Close())
	require.NoError(t, light.Close())
	require.Zero(t, h.unhandled.Load())
}
