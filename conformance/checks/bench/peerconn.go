package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	largeBody = 4 << 20 // the most that a broker takes by default
	// peerPatience is how long a peer waits for a write or a reply.
	peerPatience = 90 * time.Second
	// linkBuffer is the socket buffer of a peer on a slow link. Loopback's own would hold a whole message.
	linkBuffer = 64 << 10
	pullGroup  = "TOOLS_CONSUMER"
)

// A peerConn is a connection to the broker that reads and writes only when it is told
// to, so that a case can make it pause or trickle.
type peerConn struct {
	socket *net.TCPConn
	in     *bufio.Reader
	close  func()
	buffer []byte
	frame  protocol.Frame
}

func (r *rig) dialPeer() (*peerConn, error) {
	conn, err := new(net.Dialer).DialContext(r.ctx, "tcp", r.broker.Addr())
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(r.ctx, func() { _ = conn.Close() })
	return &peerConn{socket: conn.(*net.TCPConn), in: bufio.NewReader(conn), close: func() {
		stop()
		_ = conn.Close() // every reply that matters has been read
	}}, nil
}

func (p *peerConn) write(parts ...[]byte) error {
	if err := p.socket.SetWriteDeadline(time.Now().Add(peerPatience)); err != nil {
		return err
	}
	_, err := (*net.Buffers)(&parts).WriteTo(p.socket)
	return err
}

func (p *peerConn) ask(request *protocol.Frame) error {
	return p.write(request.AppendHead(nil), request.Body)
}

// awaitByte waits until there is something to read.
func (p *peerConn) awaitByte() error {
	if err := p.socket.SetReadDeadline(time.Now().Add(peerPatience)); err != nil {
		return err
	}
	_, err := p.in.Peek(1)
	return err
}

// next reads a frame, which is good until the following read.
func (p *peerConn) next() (*protocol.Frame, error) {
	if err := p.awaitByte(); err != nil {
		return nil, err
	}
	prefix, err := p.in.Peek(protocol.PrefixSize)
	if err != nil {
		return nil, err
	}
	size, err := protocol.Size(prefix, protocol.MaxFrame)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errWrongBytes, err)
	}
	if size > len(p.buffer) {
		p.buffer = make([]byte, size)
	}
	if _, err := io.ReadFull(p.in, p.buffer[:size]); err != nil {
		return nil, err
	}
	if err := p.frame.Decode(p.buffer[:size]); err != nil {
		return nil, fmt.Errorf("%w: %w", errWrongBytes, err)
	}
	return &p.frame, nil
}

// reply reads past the broker's own requests to a reply. A refusal is an error.
func (p *peerConn) reply() (*protocol.Frame, error) {
	for {
		frame, err := p.next()
		if err != nil {
			return nil, err
		}
		if frame.IsResponse() {
			return frame, frame.Err()
		}
	}
}

func (p *peerConn) call(request *protocol.Frame) (*protocol.Frame, error) {
	if err := p.ask(request); err != nil {
		return nil, err
	}
	return p.reply()
}

// readBack checks the message at an offset of a queue.
func (p *peerConn) readBack(topic string, queue int, offset int64, want []byte) error {
	reply, err := p.call(pullRequest(topic, queue, offset))
	if err != nil {
		return err
	}
	return checkMessage(reply.Body, want)
}

func newRequest(code protocol.Code, h header.Header) *protocol.Frame {
	return protocol.NewRequest(code, header.Encode(h), nil)
}

func sendHeader(topic string, queue int) header.Send {
	return header.Send{
		ProducerGroup: []byte("bench"), Topic: []byte(topic), DefaultTopic: []byte("TBW102"), DefaultQueues: 8,
		Queue: int32(queue), BornTime: time.Now().UnixMilli(),
	}
}

func sendRequest(topic string, queue int, content []byte) *protocol.Frame {
	h := sendHeader(topic, queue)
	return protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), content)
}

func pullHeader(topic string, queue int, offset int64) *header.Pull {
	return &header.Pull{
		Group: pullGroup, Topic: topic, Queue: int32(queue), QueueOffset: offset, MaxCount: 1,
		SysFlag: header.PullSubscribes, Subscription: "*", ExpressionType: "TAG",
	}
}

func pullRequest(topic string, queue int, offset int64) *protocol.Frame {
	return newRequest(protocol.PullMessage, pullHeader(topic, queue, offset))
}

var noise = sync.OnceValue(func() []byte {
	random := make([]byte, 2*largeBody)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // it never fails
	return random
})

// numberedBody returns random bytes that differ for each n, and copies nothing.
func numberedBody(n, size int) []byte { return noise()[n : n+size] }

// checkMessage checks that records is one message with some body.
func checkMessage(records, want []byte) error {
	record, err := message.Parse(records)
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", errWrongBytes, err)
	case len(record) != len(records) || !bytes.Equal(record.Body(), want):
		return fmt.Errorf("%w: offset %d of queue %d of %s is not the message that was sent", errWrongBytes, record.QueueOffset(), record.Queue(), record.Topic())
	}
	return nil
}
