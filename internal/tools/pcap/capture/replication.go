package capture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/ha"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	// maxLogOffset is a petabyte. It tells offsets from most other numbers.
	maxLogOffset = 1 << 50
	// pageSize divides the size of a log segment.
	pageSize = 4096
)

// replicaClues are each side's last segments that may be replication. The stream
// has no magic number: it is known by one side naming an offset that the other
// has just named. Java writes each header by itself, so headers start segments.
type replicaClues struct {
	reports [2][]sighted   // by side; a slave may report a few times before its master speaks
	ends    [2][2][4]int64 // where the last transfers ended, by side and stream
}

type sighted struct {
	raw []byte
	at  time.Time
}

const maxSighted = 4

func (s *stream) recogniseReplication(from int, at time.Time, b []byte) {
	if b[0] != 0 {
		return
	}
	if s.clues.replica == nil {
		s.clues.replica = &replicaClues{}
	}
	c := s.clues.replica
	for _, stream := range []ha.Stream{ha.Controller, ha.Classic} {
		if f, size, _ := stream.Decode(b, true); size == len(b) && plausible(&f) && s.client != 1-from {
			for _, end := range c.ends[1-from][stream] {
				if f.Kind == ha.Report && end == f.Offset && end > 0 {
					s.openReplication(stream, from, at)
					s.sides[from].synced, s.log.next = true, end
					return
				}
			}
			last := c.reports[from]
			c.reports[from] = append(last[max(0, len(last)-maxSighted+1):], sighted{bytes.Clone(b), at})
		}
		f, size, _ := stream.Head(b, false)
		if size == 0 || !plausible(&f) || s.client == from {
			continue
		}
		for i, report := range c.reports[1-from] {
			if said, n, _ := stream.Decode(report.raw, true); n == len(report.raw) && s.answers(&f, &said, from) {
				s.resumeFrom(stream, 1-from, c.reports[1-from][i:])
				return
			}
		}
		ends := &c.ends[from][stream]
		copy(ends[1:], ends[:])
		ends[0] = f.Offset + int64(size-len(f.AppendTo(nil)))
	}
}

// plausible allows the offset -1, which is in the heartbeats of an empty master in controller mode.
func plausible(f *ha.Frame) bool {
	return f.Offset >= -1 && f.Offset < maxLogOffset && f.BrokerID >= 0 && f.BrokerID < 1<<20 && f.Epoch.Number >= 0
}

// answers reports whether a master's frame is what follows a slave's.
func (s *stream) answers(master, slave *ha.Frame, from int) bool {
	switch {
	case slave.Kind == ha.Hello || master.Kind == ha.Handshake:
		return slave.Kind == ha.Hello && master.Kind == ha.Handshake
	case slave.Offset == 0: // an empty slave is sent the start of a segment
		return master.Offset%pageSize == 0 && (master.Offset == 0 || s.flow.Opened(from))
	}
	return master.Offset == slave.Offset
}

// resumeFrom opens the stream at a slave's earlier frames, which were passed
// over. They keep their times, and so are the one exception to the events' order.
func (s *stream) resumeFrom(stream ha.Stream, slave int, reports []sighted) {
	s.openReplication(stream, slave, reports[0].at)
	s.sides[0].synced, s.sides[1].synced = true, true
	for _, report := range reports {
		s.sides[slave].skipped -= int64(len(report.raw))
	}
	for _, report := range reports {
		s.readReplication(slave, report.at, report.raw)
	}
}

func (s *stream) openReplication(stream ha.Stream, slave int, at time.Time) {
	for i := range s.sides {
		d := &s.sides[i]
		d.skipped += int64(len(d.buffer))
		d.synced, d.size, d.aside, d.why = false, 0, 0, MidStream
		s.setBuffer(d, nil)
	}
	if stream == ha.Classic {
		s.open(ClassicHA, slave, at)
	} else {
		s.open(ControllerHA, slave, at)
	}
}

// readReplication cuts a side's next bytes into frames. After a gap it resumes
// at the first segment that starts with a header whose offset fits.
func (s *stream) readReplication(from int, at time.Time, b []byte) {
	d, slave, stream := &s.sides[from], from == s.client, ha.Classic
	if s.conn.Protocol == ControllerHA {
		stream = ha.Controller
	}
	if !d.synced {
		const maxLost = 1 << 30
		f, size, _ := stream.Head(b, slave)
		fits := slave && size > 0 && len(b)%size == 0 || !slave && f.Offset >= s.log.next && f.Offset-s.log.next < maxLost
		if d.synced = size > 0 && plausible(&f) && fits; !d.synced {
			d.skipped += int64(len(b))
			return
		}
	}
	s.setBuffer(d, append(grow(d.buffer, len(b), d.size), b...))
	for b = d.buffer; len(b) > 0; b = b[d.size:] {
		var err error
		if _, d.size, err = stream.Head(b, slave); err != nil {
			s.reportSkipped(from, at)
			d.synced, d.skipped, d.why, d.detail, b = false, int64(len(b)), Malformed, err.Error(), nil
		}
		if d.size == 0 || len(b) < d.size {
			break
		}
		f, _, _ := stream.Decode(bytes.Clone(b[:d.size]), slave)
		e := &Event{Kind: Replication, Time: at, Size: int64(d.size), HA: &f}
		if f.Kind == ha.Transfer {
			e.Records = s.readLog(f.Offset, f.Data)
		}
		s.reportSkipped(from, at)
		s.emit(from, e)
	}
	if len(b) == 0 {
		d.size = 0
		s.setBuffer(d, nil)
	} else if len(b) < len(d.buffer) {
		s.setBuffer(d, bytes.Clone(b))
	}
}

// logTail is the end of the log that a master has sent.
type logTail struct {
	next  int64  // the offset after the last byte
	carry []byte // the start of a record that ends in a later transfer
}

func (s *stream) dropLog() {
	s.r.buffered -= cap(s.log.carry)
	s.log.carry = nil
}

// readLog returns the records that end in data. It finds them by their magic
// number and by the offset that each states, so it needs no starting point.
func (s *stream) readLog(offset int64, data []byte) (records []message.View) {
	const magicAt, offsetAt, known = 4, 28, 36
	next, carried := offset+int64(len(data)), offset == s.log.next && len(s.log.carry) > 0
	if carried {
		data = append(s.log.carry, data...)
	}
	s.dropLog()
	whole := len(data)
	for len(data) >= known {
		n := bytes.Index(data[magicAt:], []byte{0xDA, 0xA3, 0x20})
		if n < 0 {
			data = data[len(data)-known+1:]
			break
		}
		if data = data[n:]; len(data) < known {
			break
		}
		size := int64(binary.BigEndian.Uint32(data))
		if int64(binary.BigEndian.Uint64(data[offsetAt:])) == next-int64(len(data)) && size <= protocol.MaxFrame {
			record, err := message.Parse(data)
			if errors.Is(err, message.ErrShort) {
				break
			} else if err == nil {
				records, data = append(records, record), data[size:]
				continue
			}
		}
		data = data[1:]
	}
	if !carried || len(data) < whole {
		data = bytes.Clone(data)
	}
	s.log = logTail{next, data}
	s.r.buffered += cap(data)
	return records
}
