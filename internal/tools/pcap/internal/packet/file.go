// Package packet reads capture files and yields the TCP segments in them.
package packet

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/google/gopacket/pcapgo"
	"github.com/klauspost/compress/gzip"
)

// maxPacket limits one packet. tcpdump keeps at most 256 KiB of each.
const maxPacket = 1 << 20

// ErrNotCapture is wrapped by the error for a file of another format.
var ErrNotCapture = errors.New("not a pcap or pcapng capture")

// A record is a packet as a file holds it. Its data lasts until the next is read.
type record struct {
	time   time.Time
	link   uint16
	data   []byte
	length int // on the wire
}

// A format reads the next record. It returns io.EOF only between records.
type format func(*record) error

func openFormat(r io.Reader) (format, error) {
	in := bufio.NewReaderSize(r, 128<<10)
	if head, _ := in.Peek(2); bytes.Equal(head, []byte{0x1f, 0x8b}) {
		inflated, err := gzip.NewReader(in)
		if err != nil {
			return nil, fmt.Errorf("%w: its gzip header is damaged", ErrNotCapture)
		}
		in = bufio.NewReaderSize(inflated, 128<<10)
	}
	head, err := in.Peek(24)
	if err != nil && !cutOff(err) {
		return nil, err
	}
	if len(head) == 0 {
		return nil, fmt.Errorf("%w: it is empty", ErrNotCapture)
	}
	var order binary.ByteOrder = binary.LittleEndian
	switch magic := string(head[:min(4, len(head))]); magic {
	case "\x0a\x0d\x0d\x0a":
		return (&ngFile{in: in}).next, nil
	case "\xa1\xb2\xc3\xd4", "\xa1\xb2\x3c\x4d":
		order = binary.BigEndian
	case "\xd4\xc3\xb2\xa1", "\x4d\x3c\xb2\xa1":
	default:
		return nil, fmt.Errorf("%w: %s", ErrNotCapture, guess(head))
	}
	if len(head) < 24 {
		return nil, fmt.Errorf("%w: it ends inside the file header", ErrNotCapture)
	}
	// gopacket keeps one byte of the link type, which turns SLL2 (276) into 20.
	return openPcap(in, uint16(order.Uint32(head[20:])))
}

func openPcap(in *bufio.Reader, link uint16) (format, error) {
	file, err := pcapgo.NewReader(in)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotCapture, err)
	}
	// gopacket allocates the snap length that the file states, and refuses longer packets.
	file.SetSnaplen(maxPacket)
	return func(r *record) error {
		if _, err := in.Peek(1); err != nil {
			return err
		}
		data, info, err := file.ZeroCopyReadPacketData()
		*r = record{time: info.Timestamp, link: link, data: data, length: info.Length}
		return inside(err)
	}, nil
}

// inside returns the error of a read that began inside a record.
func inside(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func cutOff(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

// guess says what a file seems to be instead.
func guess(head []byte) string {
	for magic, tool := range map[string]string{
		"\x28\xb5\x2f\xfd": "zstd", "\xfd7zXZ": "xz", "BZh": "bzip2", "PK\x03\x04": "zip", "\x04\x22\x4d\x18": "lz4",
	} {
		if bytes.HasPrefix(head, []byte(magic)) {
			return "it is compressed with " + tool + "; unpack it first"
		}
	}
	if !bytes.ContainsFunc(head, func(r rune) bool { return r > '~' || r < '\t' }) {
		return fmt.Sprintf("it is text that starts with %q; tcpdump writes a capture only with -w", head)
	}
	return fmt.Sprintf("it starts with % x", head[:min(8, len(head))])
}
