package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol"
)

const (
	// An opaque ends in its slot's index, so a reply finds its request without a
	// map. The rest of it tells the slot's successive requests apart.
	maxInFlight = 4096
	generations = 200_000

	writeSize = 256 << 10
	readSize  = 32 << 10
)

// A sender is one connection. It writes and reads on two goroutines, so a reply
// is timed as it arrives even while a write is blocked.
type sender struct {
	*run
	index    int
	broker   int
	conn     net.Conn
	frames   *frames
	requests int64         // the most to send
	wake     chan struct{} // slots were freed
	readDone chan struct{}

	mu       sync.Mutex
	slots    []slot
	free     []int
	taken    int64 // requests so far
	finished bool  // the writer has closed conn

	receipts receipts // the reader's alone
}

// A slot is an unanswered request. Times count from the start of the run.
type slot struct {
	opaque    int32 // 0 when the slot is free
	number    int64
	due, sent time.Duration
}

func (r *run) newSender(ctx context.Context, broker int, frames *frames, requests int64) (*sender, error) {
	conn, err := (&net.Dialer{Timeout: r.Timeout}).DialContext(ctx, "tcp", r.brokers[broker].addr)
	if err != nil {
		return nil, err
	}
	s := &sender{
		run: r, index: len(r.senders), broker: broker, conn: conn, frames: frames, requests: requests,
		wake: make(chan struct{}, 1), readDone: make(chan struct{}), slots: make([]slot, r.InFlight),
		receipts: receipts{spans: make([]span, r.Queues)},
	}
	for i := range s.slots {
		s.free = append(s.free, i)
	}
	return s, nil
}

func (s *sender) annotate(err error) error {
	if err != nil {
		return fmt.Errorf("send to %s: %w", s.brokers[s.broker].addr, err)
	}
	return nil
}

// turn spreads the senders' starting points, as separate producers' would be.
func (s *sender) turn(number int64) int {
	queues := int64(s.Queues)
	return int((number + int64(s.index)*queues/int64(s.Connections)) % queues)
}

func (s *sender) serial(number int64) uint64 {
	return uint64(s.index)<<numberBits | uint64(number*int64(s.Batch))
}

// dueAt deals the run's schedule to the senders in turn.
func (s *sender) dueAt(number int64) time.Duration {
	messages := (number*int64(len(s.senders)) + int64(s.index)) * int64(s.Batch)
	return time.Duration(float64(messages) / s.Rate * float64(time.Second))
}

// write sends until ctx ends or all is sent, and closes the connection once
// every request has its reply.
func (s *sender) write(ctx context.Context) error {
	defer func() {
		s.mu.Lock()
		s.finished = true
		s.mu.Unlock()
		_ = s.conn.Close()
	}()
	if err := s.send(ctx); err != nil {
		select {
		case <-s.readDone: // which closed the connection, and knows why
			return nil
		default:
			return err
		}
	}
	for s.oldest() >= 0 {
		select {
		case <-s.wake:
		case <-s.readDone:
			return nil
		}
	}
	return nil
}

func (s *sender) send(ctx context.Context) error {
	var pace *alarm
	if s.Rate > 0 {
		var err error
		if pace, err = newAlarm(ctx); err != nil {
			return err
		}
		defer pace.close()
	}
	var batch []slot
	var buffer, born []byte
	for s.taken < s.requests && ctx.Err() == nil {
		now := time.Now()
		elapsed := now.Sub(s.began)
		if pace != nil && s.dueAt(s.taken) > elapsed {
			pace.sleep(s.dueAt(s.taken) - elapsed)
			continue
		}
		if batch = s.take(batch[:0], elapsed); len(batch) == 0 {
			select {
			case <-s.wake:
			case <-ctx.Done():
			}
			continue
		}
		buffer, born = buffer[:0], strconv.AppendInt(born[:0], now.UnixMilli(), 10)
		for _, request := range batch {
			buffer = s.frames.appendTo(buffer, s.queueAt(s.turn(request.number)), request.opaque, born, s.serial(request.number))
		}
		// A server that stops reading stops answering too, and the reader ends that.
		if _, err := s.conn.Write(buffer); err != nil {
			return err
		}
	}
	return nil
}

// take fills free slots with the requests that are due, up to one write's worth.
func (s *sender) take(batch []slot, now time.Duration) []slot {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.free) > 0 && s.taken < s.requests && len(batch)*s.frames.size() < writeSize {
		due := now
		if s.Rate > 0 {
			if due = s.dueAt(s.taken); due > now {
				break
			}
		}
		i := s.free[len(s.free)-1]
		s.free = s.free[:len(s.free)-1]
		s.slots[i] = slot{firstOpaque + int32(s.taken%generations)*maxInFlight + int32(i), s.taken, due, now}
		s.taken++
		batch = append(batch, s.slots[i])
	}
	return batch
}

// oldest returns when the oldest unanswered request was sent, or -1 if there is none.
func (s *sender) oldest() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	oldest := time.Duration(-1)
	for _, slot := range s.slots {
		if slot.opaque != 0 && (oldest < 0 || slot.sent < oldest) {
			oldest = slot.sent
		}
	}
	return oldest
}

// read takes replies until the writer closes the connection.
func (s *sender) read() error {
	defer s.conn.Close() //nolint:errcheck // only to free a blocked writer
	defer close(s.readDone)
	buffer := make([]byte, 0, readSize)
	var reply protocol.Frame
	var latencies []time.Duration
	if err := s.conn.SetReadDeadline(s.began.Add(s.Timeout)); err != nil {
		return s.readError(err, 0)
	}
	for {
		n, err := s.conn.Read(buffer[len(buffer):cap(buffer)])
		now := time.Since(s.began)
		if err != nil {
			if err = s.readError(err, now); err != nil || s.isFinished() {
				return err
			}
			continue
		}
		rest := buffer[:len(buffer)+n]
		var size int
		latencies = latencies[:0]
		s.mu.Lock()
		for err == nil {
			if size, err = protocol.Size(rest, protocol.MaxFrame); size == 0 || size > len(rest) {
				break
			}
			if err = reply.Decode(rest[:size]); err == nil && reply.IsResponse() {
				latencies, err = s.settle(&reply, now, latencies)
			}
			rest = rest[size:]
		}
		s.mu.Unlock()
		s.tally.acknowledge(latencies, s.Batch)
		if err != nil {
			return err
		}
		if size > cap(buffer) {
			buffer = make([]byte, 0, size)
		}
		buffer = append(buffer[:0], rest...)
		wakeup.Send(s.wake)
	}
}

func (s *sender) isFinished() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.finished
}

// readError returns nil for a failed read that is only the end of the run, or the
// periodic look for overdue requests.
func (s *sender) readError(err error, now time.Duration) error {
	switch {
	case s.isFinished():
		return nil
	case errors.Is(err, io.EOF):
		return errors.New("the server closed the connection")
	case !errors.Is(err, os.ErrDeadlineExceeded):
		return err
	}
	oldest := s.oldest()
	if oldest < 0 {
		oldest = now
	} else if now-oldest >= s.Timeout {
		return fmt.Errorf("no reply in %v", s.Timeout)
	}
	_ = s.conn.SetReadDeadline(s.began.Add(oldest + s.Timeout)) // the next read reports a closed connection
	return nil
}

// settle frees a reply's slot, and adds its latency if it is an acknowledgement.
func (s *sender) settle(reply *protocol.Frame, now time.Duration, latencies []time.Duration) ([]time.Duration, error) {
	i := int(uint32(reply.Opaque-firstOpaque) % maxInFlight)
	if i >= len(s.slots) || s.slots[i].opaque != reply.Opaque || reply.Opaque == 0 {
		return latencies, fmt.Errorf("a reply with opaque %d matches no request", reply.Opaque)
	}
	request := s.slots[i]
	s.slots[i].opaque = 0
	s.free = append(s.free, i)
	if reply.Code != protocol.Success {
		return latencies, s.tally.refuse(reply, s.Batch)
	}
	text, _ := reply.Fields.Lookup("queueOffset")
	offset, ok := protocol.ParseInt(text)
	if !ok || offset < 0 {
		return latencies, fmt.Errorf("an acknowledgement has queueOffset %.40q", text)
	}
	s.receipts.add(request.number, s.Batch, s.turn(request.number), offset)
	return append(latencies, now-request.due), nil
}
