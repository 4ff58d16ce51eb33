package simnet

import (
	"context"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const serverAddr = "10.0.0.2:80"

// pair is a client and a server with one connection.
type pair struct {
	*Network
	t              *testing.T
	client, server *Process
	near, far      net.Conn
}

func withPair(t *testing.T, test func(*testing.T, *pair)) {
	synctest.Test(t, func(t *testing.T) {
		p := &pair{Network: New(1), t: t}
		p.client, p.server = p.Start(netip.MustParseAddr("10.0.0.1")), p.Start(netip.MustParseAddr("10.0.0.2"))
		l, err := p.server.Listen(serverAddr)
		require.NoError(t, err)
		p.near, err = p.dial()
		require.NoError(t, err)
		p.far, err = l.Accept()
		require.NoError(t, err)
		test(t, p)
	})
}

func (p *pair) dial() (net.Conn, error) {
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Minute)
	defer cancel()
	return p.client.Dial(ctx, serverAddr)
}

func (p *pair) write(c net.Conn, text string) {
	_, err := io.WriteString(c, text)
	require.NoError(p.t, err)
}

// read returns what arrives within a minute, or else the error's text.
func (p *pair) read(c net.Conn) string {
	require.NoError(p.t, c.SetReadDeadline(time.Now().Add(time.Minute)))
	buffer := make([]byte, 100)
	n, err := c.Read(buffer)
	if err != nil {
		return err.Error()
	}
	return string(buffer[:n])
}

func TestCutHoldsOneDirectionBack(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		heal := p.Cut(p.client.host, p.server.host)
		p.write(p.near, "a")
		p.write(p.far, "b")
		assert.Equal(t, "b", p.read(p.near))
		assert.Equal(t, os.ErrDeadlineExceeded.Error(), p.read(p.far))
		_, err := p.dial()
		assert.ErrorIs(t, err, context.DeadlineExceeded)

		heal()
		p.write(p.near, "c")
		assert.Equal(t, "ac", p.read(p.far))
	})
}

func TestDelayAndKillKeepWhatWasSent(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.SetDelay(p.server.host, p.client.host, time.Second)
		began := time.Now()
		p.write(p.far, "a")
		p.server.Kill()
		assert.Equal(t, "a", p.read(p.near))
		assert.Equal(t, time.Second, time.Since(began))
		assert.Equal(t, "EOF", p.read(p.near))
		_, err := p.dial()
		assert.ErrorIs(t, err, syscall.ECONNREFUSED)
	})
}

func TestPowerOffIsSilentUntilTheHostReturns(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		heal := p.Cut(p.server.host, p.client.host)
		p.write(p.far, "never sent")
		p.server.PowerOff()
		heal()
		assert.Equal(t, os.ErrDeadlineExceeded.Error(), p.read(p.near))
		p.Start(p.server.host)
		assert.Equal(t, errReset.Error(), p.read(p.near))
	})
}

func TestPausedProcessNeitherReadsNorSends(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		resume := p.server.Pause()
		p.write(p.near, "a")
		p.write(p.far, "b")
		assert.Equal(t, os.ErrDeadlineExceeded.Error(), p.read(p.near))
		_, err := p.dial()
		assert.NoError(t, err, "its host accepts for it")

		began := time.Now()
		time.AfterFunc(time.Second, resume)
		assert.Equal(t, "a", p.read(p.far))
		assert.Equal(t, time.Second, time.Since(began))
		assert.Equal(t, "b", p.read(p.near))
	})
}

func TestResetDropsWhatIsOnItsWay(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.write(p.near, "a")
		p.Reset(p.server.host, p.client.host)
		assert.Equal(t, errReset.Error(), p.read(p.far))
		assert.Equal(t, errReset.Error(), p.read(p.near))
		_, err := p.near.Write([]byte("b"))
		assert.ErrorIs(t, err, syscall.EPIPE)
	})
}
