package inspect

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/goddard-mq/goddard/protocol/message"
)

// maxLoose is the largest record that Records finds. A stream cannot be asked what
// its segments' size was, so a damaged length must have a bound of its own.
const maxLoose = 64 << 20

// Records visits the whole records in a segment, or in a file that a repair or a
// recovery has kept, wherever they start. A record is valid only during its visit.
func Records(in io.Reader, visit func(message.View) error) error {
	// Both versions' magic starts with these three bytes, four bytes into a record.
	magic := binary.BigEndian.AppendUint32(nil, message.MagicV1)[:3]
	scanner := bufio.NewScanner(in)
	scanner.Buffer(make([]byte, 1<<20), 2*maxLoose)
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		for at := 0; len(data)-at >= message.MinSize; at++ {
			next := bytes.Index(data[at+4:], magic)
			if next < 0 {
				return len(data) - 4 - len(magic), nil, nil
			}
			at += next
			v, err := message.Parse(data[at:])
			if errors.Is(err, message.ErrShort) && !atEOF && binary.BigEndian.Uint32(data[at:]) <= maxLoose {
				return at, nil, nil
			}
			if err == nil && v.Verify() == nil {
				return at + len(v), v, nil
			}
		}
		return max(0, len(data)-message.MinSize), nil, nil
	})
	for scanner.Scan() {
		if err := visit(scanner.Bytes()); err != nil {
			return err
		}
	}
	return scanner.Err()
}
