package sessions

// The telemetry stream, and what brokers ask of a client through it.

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/goddard-mq/goddard/internal/inflate"
	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy/backend"
	"github.com/goddard-mq/goddard/proxy/internal/convert"
)

const (
	// A stream takes no command while it has this much unsent.
	maxUnsentBytes = 4 << 20
	commandBytes   = 512
	// roomPatience is how long a command waits for room, since a broker's checks come in bursts.
	roomPatience = time.Second
)

var (
	errNoStream = errors.New("the gRPC client has no telemetry stream")
	errBacklog  = errors.New("the gRPC client is not reading its telemetry stream")
)

// A Stream is the commands on their way to a client, and the questions that await its answer.
type Stream struct {
	// Ready says that Next has a command.
	Ready chan struct{}
	// Rights are those of whoever opened it, or nil. They are set before it is attached.
	Rights backend.Rights

	table *Table

	mu        sync.Mutex
	unsent    []*messaging.TelemetryCommand
	bytes     int
	closed    bool
	taken     chan struct{} // made by whoever waits for room, and closed by Next
	stalled   bool          // a wait was in vain, and nothing has been taken since
	nonce     int
	questions map[string]chan *messaging.TelemetryCommand
}

// NewStream returns a stream that belongs to no session yet. It must be closed.
func (t *Table) NewStream() *Stream { return &Stream{Ready: make(chan struct{}, 1), table: t} }

func sizeOf(command *messaging.TelemetryCommand) int { return commandBytes + proto.Size(command) }

// awaitRoom needs st.mu, and gives it up while it waits. A client that has stopped reading costs only one wait.
func (st *Stream) awaitRoom() {
	for st.bytes >= maxUnsentBytes && !st.stalled {
		if st.taken == nil {
			st.taken = make(chan struct{})
		}
		taken := st.taken
		st.mu.Unlock()
		select {
		case <-taken:
		case <-time.After(roomPatience):
		}
		st.mu.Lock()
		st.stalled = st.taken == taken
	}
}

// Put queues a command.
func (st *Stream) Put(command *messaging.TelemetryCommand) error {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.awaitRoom()
	switch size := sizeOf(command); {
	case st.closed:
		return errNoStream
	case st.bytes >= maxUnsentBytes:
		return errBacklog
	case !st.table.reserve(size):
		return errFull()
	default:
		st.unsent, st.bytes = append(st.unsent, command), st.bytes+size
	}
	wakeup.Send(st.Ready)
	return nil
}

// Next takes the next command to send, or returns nil.
func (st *Stream) Next() *messaging.TelemetryCommand {
	st.mu.Lock()
	defer st.mu.Unlock()
	if len(st.unsent) == 0 {
		st.unsent = nil
		return nil
	}
	command := st.unsent[0]
	st.unsent[0], st.unsent = nil, st.unsent[1:]
	size := sizeOf(command)
	st.bytes -= size
	st.table.reserve(-size)
	if st.taken != nil {
		close(st.taken)
	}
	st.taken, st.stalled = nil, false
	return command
}

// Close drops what is unsent.
func (st *Stream) Close() {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.table.reserve(-st.bytes)
	st.unsent, st.bytes, st.closed = nil, 0, true
}

// Answer takes a client's answer. One that nobody awaits is dropped.
func (st *Stream) Answer(nonce string, answer *messaging.TelemetryCommand) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if waiting := st.questions[nonce]; waiting != nil {
		delete(st.questions, nonce)
		waiting <- answer
	}
}

// ask sends the command that question makes for a nonce, and waits for the answer.
func (st *Stream) ask(ctx context.Context, question func(nonce string) *messaging.TelemetryCommand) (*messaging.TelemetryCommand, error) {
	if st == nil {
		return nil, errNoStream
	}
	answered := make(chan *messaging.TelemetryCommand, 1)
	st.mu.Lock()
	st.nonce++
	nonce := strconv.Itoa(st.nonce)
	if st.questions == nil {
		st.questions = map[string]chan *messaging.TelemetryCommand{}
	}
	st.questions[nonce] = answered
	st.mu.Unlock()
	defer st.Answer(nonce, nil) // which forgets the question

	if err := st.Put(question(nonce)); err != nil {
		return nil, err
	}
	select {
	case answer := <-answered:
		return answer, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Attach makes a stream the one by which the client is reached.
func (s *Session) Attach(st *Stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stream != st {
		s.stream, s.broken, s.toldAt = st, false, time.Time{}
	}
}

// Detach says that a stream has ended. The brokers drop its client at once, unless that has a newer one.
func (t *Table) Detach(id Identity, st *Stream) {
	s := t.find(id)
	if s == nil {
		return
	}
	s.mu.Lock()
	isLatest := s.stream == st
	if isLatest {
		s.stream, s.broken, s.toldAt = nil, true, time.Time{}
	}
	s.mu.Unlock()
	if isLatest {
		s.leaveAll()
	}
}

// CheckTransaction implements backend.Client. The half must be of one of the client's own
// topics, since a remoting producer may give its group any topic's name.
func (s *Session) CheckTransaction(id messaging.TransactionID, half *message.Record) error {
	s.mu.Lock()
	_, publishes := s.role.Topics[half.Topic]
	st, isProducer := s.stream, s.role.Group == ""
	s.mu.Unlock()
	switch {
	case st == nil:
		return errNoStream
	case !publishes || !isProducer:
		return errors.New("the gRPC client does not send to the topic of the half message")
	case st.Rights != nil && !st.Rights.MayEnd(half.Topic):
		return errors.New("the gRPC client may not end transactions on the topic of the half message")
	}
	own := *half
	own.Body = append([]byte(nil), half.Body...) // the command outlives the call
	return st.Put(&messaging.TelemetryCommand{Command: &messaging.TelemetryCommand_RecoverOrphanedTransactionCommand{
		RecoverOrphanedTransactionCommand: &messaging.RecoverOrphanedTransactionCommand{Message: convert.Deliver(&own, half.Topic, new(inflate.Inflater)), TransactionId: id.String()},
	}})
}
