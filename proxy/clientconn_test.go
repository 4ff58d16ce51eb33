package proxy

import (
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/messaging"
)

// trickle gives its bytes in pieces of any size, and the last of them together with io.EOF.
type trickle struct {
	net.Conn
	rest   []byte
	random *rand.Rand
}

func (c *trickle) Read(p []byte) (int, error) {
	n := copy(p, c.rest[:min(len(c.rest), 1<<c.random.IntN(18))])
	c.rest = c.rest[n:]
	if len(c.rest) == 0 {
		return n, io.EOF
	}
	return n, nil
}

func TestAConnectionGivesItsPrefaceAndThenEveryByte(t *testing.T) {
	for seed := range byte(20) {
		source, sent := rand.NewChaCha8([32]byte{seed}), make([]byte, 300_000)
		_, _ = source.Read(sent)
		socket := &trickle{rest: sent, random: rand.New(source)}
		got, err := io.ReadAll(newClientConn(socket, newHandover(nil, slog.New(slog.DiscardHandler))))
		require.NoError(t, err)
		require.Equal(t, append([]byte(messaging.Preface), sent...), got)
	}
}

func TestAConnectionWaitsWithoutALargeBuffer(t *testing.T) {
	client, server := net.Pipe()
	c := newClientConn(server, newHandover(nil, slog.New(slog.DiscardHandler)))
	go func() {
		_, _ = client.Write(make([]byte, 1000))
		_, _ = client.Write([]byte{0})
	}()
	_, err := io.ReadFull(c, make([]byte, len(messaging.Preface)+1000))
	require.NoError(t, err)
	require.NotNil(t, c.large)
	_, err = c.Read(make([]byte, 9))
	require.NoError(t, err)
	require.Nil(t, c.large)
}
