package oracle

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// Blocks lie above RocketMQ's default ports, and below those that kernels
// give to outgoing connections.
const (
	firstBlock = 12000
	blockSize  = 5
	blockCount = 4000
)

// A Port is a free port on loopback, with Number-2 and Number+1 free too.
//
// A JVM takes seconds to bind, and a restarted server needs its ports back,
// so finding them free once is not enough. Ports come in aligned blocks, and
// whoever listens on a block's first port owns the block, across processes.
type Port struct {
	Number int
	guard  net.Listener
}

// ReservePort finds a port for a name server or a broker.
func ReservePort() (*Port, error) {
	var err error
	for range 200 {
		base := firstBlock + blockSize*rand.IntN(blockCount)
		var guard net.Listener
		if guard, err = listen(base); err != nil {
			continue
		}
		if err = probe(base+1, base+3, base+4); err == nil {
			return &Port{Number: base + 3, guard: guard}, nil
		}
		_ = guard.Close()
	}
	return nil, fmt.Errorf("no free port on loopback: %w", err)
}

// Release gives the port up, once its server has stopped for good.
func (p *Port) Release() { _ = p.guard.Close() }

func probe(ports ...int) error {
	for _, port := range ports {
		l, err := listen(port)
		if err != nil {
			return err
		}
		_ = l.Close()
	}
	return nil
}

func listen(port int) (net.Listener, error) {
	return net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(port)))
}
