// Package record writes RocketMQ traffic to a pcap file: packets taken from the
// kernel by [Live], or the bytes of connections that this process makes, as a
// [Relay] does, dressed as TCP.
package record

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"github.com/google/gopacket/pcapgo"
)

// snapLength is tcpdump's, and the most that Wireshark accepts for raw IP.
const snapLength = 262144

// A File is a pcap of raw IP packets. Its methods may be called concurrently.
// After a failed write it drops every packet, and [File.Err] says why.
type File struct {
	mu      sync.Mutex
	out     *pcapgo.Writer
	packets int
	err     error
	failed  chan struct{}
}

// NewFile writes the file's header to w.
func NewFile(w io.Writer) *File {
	f := &File{out: pcapgo.NewWriterNanos(w), failed: make(chan struct{})}
	f.check(f.out.WriteFileHeader(snapLength, layers.LinkTypeRaw))
	return f
}

// Packets returns how many have been written.
func (f *File) Packets() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.packets
}

// Failed is closed at the first failed write.
func (f *File) Failed() <-chan struct{} { return f.failed }

// Err returns the error of the first failed write.
func (f *File) Err() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.err
}

// Between calls do while no packet is half written, to flush or copy the output.
func (f *File) Between(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

// put writes the start of a packet of that length. The caller holds f.mu.
func (f *File) put(at time.Time, packet []byte, length int) {
	if f.err == nil && f.check(f.out.WritePacket(gopacket.CaptureInfo{Timestamp: at, CaptureLength: len(packet), Length: length}, packet)) {
		f.packets++
	}
}

func (f *File) check(err error) bool {
	if err != nil && f.err == nil {
		f.err = fmt.Errorf("write the capture: %w", err)
		close(f.failed)
	}
	return err == nil
}
