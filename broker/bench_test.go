package broker

// These benchmarks are the whole broker on a real disk, without the kernel's network.

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/memnet"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

// inFlight is how many requests a benchmark writes at once.
const inFlight = 32

// loadedConn has a broker to itself.
type loadedConn struct {
	net.Conn
	replies *bufio.Reader
}

func dialNewBroker(b *testing.B, flush string) *loadedConn {
	network := new(memnet.Network)
	cfg, err := conf.NewBroker(map[string]string{"storePathRootDir": b.TempDir(), "flushDiskType": flush, "brokerIP1": "127.0.0.1", "bindAddress": "127.0.0.1"})
	require.NoError(b, err)
	broker, err := Start(cfg, Options{Listen: network.Listen})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, broker.Close()) })
	conn, err := network.Dial(b.Context(), broker.Addr())
	require.NoError(b, err)
	return &loadedConn{conn, bufio.NewReaderSize(conn, 1<<20)}
}

// exchange writes inFlight requests, and returns the size of their replies.
func (c *loadedConn) exchange(b *testing.B, requests []byte) (size int) {
	go func() { _, _ = c.Write(requests) }()
	for range inFlight {
		length, err := c.replies.Peek(4)
		if err != nil {
			b.Fatal(err)
		}
		n, err := c.replies.Discard(4 + int(binary.BigEndian.Uint32(length)))
		if err != nil {
			b.Fatal(err)
		}
		size += n
	}
	return size
}

func (c *loadedConn) run(b *testing.B, requests []byte) {
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if i%inFlight == 0 {
			c.exchange(b, requests)
		}
	}
}

func benchmarkSends() (requests []byte) {
	for i := range inFlight {
		key := strings.Repeat("0", 31) + string(rune('A'+i))
		requests = sending("t", strings.Repeat("x", 1024), "UNIQ_KEY", key, "WAIT", "true", "TAGS", "a").AppendTo(requests)
	}
	return requests
}

func BenchmarkSend(b *testing.B) {
	for _, flush := range []string{"ASYNC_FLUSH", "SYNC_FLUSH"} {
		b.Run(flush, func(b *testing.B) { dialNewBroker(b, flush).run(b, benchmarkSends()) })
	}
}

func BenchmarkPull(b *testing.B) {
	for _, count := range []int32{1, 32} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			c := dialNewBroker(b, "ASYNC_FLUSH")
			c.exchange(b, benchmarkSends())
			h := pulling("t", 0, "*")
			h.MaxCount = count
			pulls := bytes.Repeat(protocol.NewRequest(protocol.PullMessage, header.Encode(h), nil).AppendTo(nil), inFlight)
			require.Greater(b, c.exchange(b, pulls), inFlight*int(count)*1024, "the pulls must find their messages")
			c.run(b, pulls)
		})
	}
}
