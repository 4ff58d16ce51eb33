// Package ha owns the frames of the two replication streams between a master
// and a slave. It does no I/O.
//
// The slave dials. In the classic stream it reports the end of its log, and the
// master sends pieces of the log. The controller stream adds a handshake and
// epochs. Both use the same port, and nothing in the bytes says which is meant.
package ha

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Stream is one of the two replication protocols.
type Stream uint8

// The streams.
const (
	Classic    Stream = iota
	Controller        // with the hello of 5.1.1 and later
)

// Kind is what a frame says.
type Kind uint8

// The kinds of frame. Only the controller stream has the last two.
const (
	Report    Kind = iota + 1 // slave: my log ends at Offset
	Transfer                  // master: Data goes at Offset; without Data, a heartbeat
	Hello                     // slave: who I am
	Handshake                 // master: my epochs, and my log ends at Offset
)

// MaxData limits the bytes after a frame's header. Java sends 32 KiB by default,
// and its slave cannot take more than 4 MiB.
const MaxData = 4 << 20

// ErrMalformed is wrapped by every error of this package.
var ErrMalformed = errors.New("malformed replication frame")

// The first word of each frame of the controller stream is its sender's state.
const (
	stateHandshake = 1
	stateTransfer  = 2
)

const epochSize = 12

// Epoch is one master's term, and the log offset at which it began.
type Epoch struct {
	Number int32
	Start  int64
}

// Frame is a frame of either stream.
type Frame struct {
	Stream Stream
	Kind   Kind
	Offset int64
	Data   []byte // log bytes, which may begin and end inside a record

	// The rest is for the controller stream.
	Epoch        Epoch   // of a Transfer; a Handshake has only the Number
	Confirmed    int64   // of a Transfer: how far the slave may dispatch
	Epochs       []Epoch // of a Handshake
	BrokerID     int64   // of a Hello
	FromLastFile bool    // of a Hello
	AsyncLearner bool    // of a Hello
}

// Name returns a name in the style of the request codes' names.
func (f *Frame) Name() string {
	switch {
	case f.Kind == Report:
		return "HA_REPORT"
	case f.Kind == Hello:
		return "HA_HELLO"
	case f.Kind == Handshake:
		return "HA_HANDSHAKE"
	case len(f.Data) == 0:
		return "HA_HEARTBEAT"
	}
	return "HA_TRANSFER"
}

// Head reads the header that b starts with. It returns the frame without what
// follows the header, and the frame's whole size, which is 0 if b is too short.
func (s Stream) Head(b []byte, fromSlave bool) (f Frame, size int, err error) {
	f, head, data, err := s.head(b, fromSlave)
	return f, head + data, err
}

// Decode reads the frame that b starts with and returns its size, which is 0 if
// b does not hold all of it yet. Data points into b.
func (s Stream) Decode(b []byte, fromSlave bool) (Frame, int, error) {
	f, head, data, err := s.head(b, fromSlave)
	if err != nil || head == 0 || len(b) < head+data {
		return Frame{}, 0, err
	}
	rest := b[head : head+data : head+data]
	if f.Kind == Handshake {
		for ; len(rest) > 0; rest = rest[epochSize:] {
			f.Epochs = append(f.Epochs, Epoch{int32At(rest, 0), int64At(rest, 4)})
		}
	} else if data > 0 {
		f.Data = rest
	}
	return f, head + data, nil
}

func (s Stream) head(b []byte, fromSlave bool) (f Frame, head, data int, err error) {
	f.Stream = s
	if f.Kind, head, err = s.kind(b, fromSlave); err != nil || head == 0 || len(b) < head {
		return Frame{}, 0, 0, err
	}
	switch {
	case s == Classic && f.Kind == Report:
		f.Offset = int64At(b, 0)
	case s == Classic:
		f.Offset, data = int64At(b, 0), int(int32At(b, 8))
	case f.Kind == Report:
		f.Offset = int64At(b, 4)
	case f.Kind == Hello:
		f.FromLastFile = binary.BigEndian.Uint16(b[4:]) == 1
		f.AsyncLearner = binary.BigEndian.Uint16(b[6:]) == 1
		f.BrokerID = int64At(b, 8)
	default:
		data, f.Offset, f.Epoch.Number = int(int32At(b, 4)), int64At(b, 8), int32At(b, 16)
		if f.Kind == Transfer {
			f.Epoch.Start, f.Confirmed = int64At(b, 20), int64At(b, 28)
		}
	}
	switch {
	case data < 0 || data > MaxData:
		return Frame{}, 0, 0, fmt.Errorf("%w: it announces %d bytes, and the limit is %d", ErrMalformed, data, MaxData)
	case f.Kind == Handshake && data%epochSize != 0:
		return Frame{}, 0, 0, fmt.Errorf("%w: %d bytes are not a list of epochs", ErrMalformed, data)
	}
	return f, head, data, nil
}

// kind returns the kind of the frame that b starts with, and its header's size.
func (s Stream) kind(b []byte, fromSlave bool) (Kind, int, error) {
	switch {
	case s == Classic && fromSlave:
		return Report, 8, nil
	case s == Classic:
		return Transfer, 12, nil
	case len(b) < 4:
		return 0, 0, nil
	}
	switch state := int32At(b, 0); {
	case state == stateHandshake && fromSlave:
		return Hello, 16, nil
	case state == stateHandshake:
		return Handshake, 20, nil
	case state == stateTransfer && fromSlave:
		return Report, 12, nil
	case state == stateTransfer:
		return Transfer, 36, nil
	default:
		return 0, 0, fmt.Errorf("%w: unknown state %d", ErrMalformed, state)
	}
}

// AppendTo encodes the frame at the end of dst.
func (f *Frame) AppendTo(dst []byte) []byte {
	word := func(n int32) { dst = binary.BigEndian.AppendUint32(dst, uint32(n)) }
	long := func(n int64) { dst = binary.BigEndian.AppendUint64(dst, uint64(n)) }
	switch {
	case f.Kind == Hello:
		word(stateHandshake)
		word(bit(f.FromLastFile)<<16 | bit(f.AsyncLearner))
		long(f.BrokerID)
	case f.Kind == Handshake:
		word(stateHandshake)
		word(int32(len(f.Epochs) * epochSize))
		long(f.Offset)
		word(f.Epoch.Number)
		for _, epoch := range f.Epochs {
			word(epoch.Number)
			long(epoch.Start)
		}
	case f.Kind == Report:
		if f.Stream == Controller {
			word(stateTransfer)
		}
		long(f.Offset)
	case f.Stream == Classic:
		long(f.Offset)
		word(int32(len(f.Data)))
	default:
		word(stateTransfer)
		word(int32(len(f.Data)))
		long(f.Offset)
		word(f.Epoch.Number)
		long(f.Epoch.Start)
		long(f.Confirmed)
	}
	return append(dst, f.Data...)
}

func int32At(b []byte, at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }
func int64At(b []byte, at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }

func bit(set bool) int32 {
	if set {
		return 1
	}
	return 0
}
