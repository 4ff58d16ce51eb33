package main

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol"
)

const floorArgument = "as-floor"

// The floor is this program as a broker that only reads, checksums, appends and answers.
// It parses no header, and has no queues, index or sync.
type floor struct{ oracle.Goddard }

func (floor) Name() string { return "floor" }

func (floor) Broker(n oracle.Node) oracle.Command {
	self, _ := os.Executable() // without it the start fails
	return oracle.Command{Program: self, Args: []string{floorArgument, n.Addr(), n.Dir}, Dir: n.Dir, BootLine: "listening"}
}

type floorLog struct {
	mu   sync.Mutex
	file *os.File
}

func runFloor(addr, dir string) error {
	file, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Println("listening")
	for log := (&floorLog{file: file}); ; {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			_ = log.serve(conn) // the load reports a closed connection
			_ = conn.Close()
		}()
	}
}

func (l *floorLog) serve(conn net.Conn) error {
	ack := protocol.NewResponse(protocol.Success, protocol.Fields{}.With("queueOffset", "0"), nil)
	ack.Opaque = 1_000_000_000 // as long as the load's
	canned, key := ack.AppendTo(nil), []byte(`"opaque":`)
	opaque := bytes.Index(canned, key) + len(key)
	in, out := make([]byte, 0, 256<<10), []byte(nil)
	for {
		n, err := conn.Read(in[len(in):cap(in)])
		if err != nil {
			return err
		}
		in, out = in[:len(in)+n], out[:0]
		whole := 0
		for {
			size, err := protocol.Size(in[whole:], cap(in))
			if err != nil {
				return err
			} else if size == 0 || size > len(in)-whole {
				break
			}
			frame := in[whole : whole+size]
			if whole += size; !bytes.HasPrefix(frame[protocol.PrefixSize:], []byte(`{"code":310,`)) {
				out = appendPreparation(out, frame)
				continue
			}
			out = append(out, canned...)
			copy(out[len(out)-len(canned)+opaque:], frame[bytes.Index(frame, key)+len(key):][:10])
			frame[0] = byte(crc32.ChecksumIEEE(frame))
		}
		l.mu.Lock()
		_, err = l.file.Write(in[:whole])
		l.mu.Unlock()
		if in = in[:copy(in, in[whole:])]; err == nil {
			_, err = conn.Write(out)
		}
		if err != nil {
			return err
		}
	}
}

// appendPreparation answers what the load asks before it sends.
func appendPreparation(out, frame []byte) []byte {
	var req protocol.Frame
	resp := protocol.NewResponse(protocol.Success, nil, nil)
	if req.Decode(frame) != nil || req.Code == protocol.GetTopicStatsInfo {
		resp.Code = protocol.TopicNotExist
	}
	resp.Opaque = req.Opaque
	return resp.AppendTo(out)
}
