//go:build linux || darwin

package remoting

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPeersLeaveDescriptorsForTheStore(t *testing.T) {
	var before syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &before))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 200, Max: before.Max}))
	defer func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &before)) }()

	var log bytes.Buffer
	s := NewServer(Config{Log: slog.New(slog.NewTextHandler(&log, nil))}, nil)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s.Serve(l)
	var served []net.Conn
	ask := func(c net.Conn) error {
		_, _ = c.Write(encode(echo, nil)) // the read tells
		_, err := io.ReadAtLeast(c, make([]byte, 1000), 1)
		return err
	}
	for range 300 {
		c, err := net.Dial("tcp", l.Addr().String())
		require.NoError(t, err)
		if ask(c) == nil {
			served = append(served, c)
		} else {
			require.NoError(t, c.Close())
		}
	}
	assert.InDelta(t, 45, len(served), 10, "each takes two descriptors here")
	assert.EqualValues(t, 300-len(served), s.Load().Refused)
	for range 90 {
		f, err := os.Open(os.DevNull)
		require.NoError(t, err)
		defer f.Close() //nolint:errcheck // only opened
	}
	for _, c := range served {
		assert.NoError(t, ask(c))
		assert.NoError(t, c.Close())
	}
	s.Shutdown(context.Background())
	assert.Equal(t, 1, strings.Count(log.String(), "\n"), log.String())
}
