package stage

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
)

// A Recording is a capture, and the settings of the servers in it.
type Recording struct {
	// Packets is a gzipped pcap file.
	Packets []byte
	// Broker holds the first broker's settings, without names, addresses and paths.
	Broker, NameServer oracle.Settings
}

// A Capture takes the packets of every interface in the namespace.
type Capture struct {
	packed bytes.Buffer
	packer *gzip.Writer
	stop   func() (dropped int, err error)
}

// StartCapture begins to take the TCP packets that have one of the ports.
func StartCapture(ports []uint16) (*Capture, error) {
	c := new(Capture)
	var err error
	if c.packer, err = gzip.NewWriterLevel(&c.packed, gzip.BestCompression); err != nil {
		return nil, err
	}
	c.stop, err = record.Live(record.NewFile(c.packer), "any", ports)
	return c, err
}

// Stop returns the gzipped pcap file. It is an error if that lacks a packet.
func (c *Capture) Stop() ([]byte, error) {
	dropped, err := c.stop()
	if dropped > 0 {
		err = errors.Join(err, fmt.Errorf("the kernel dropped %d packets", dropped))
	}
	err = errors.Join(err, c.packer.Close())
	return c.packed.Bytes(), err
}
