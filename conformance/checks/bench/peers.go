package main

// The cases of slow, large and many peers. The broker has its default settings in all of them.

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

func peerFigures() []*row {
	return slices.Concat(slowPeerFigures(), largeRequestFigures(), joinFigures(), idleFigures())
}

func peerCases() []caseGroup {
	return slices.Concat(slowPeerCases(), largeRequestCases(), []caseGroup{
		alone("peers-join", defaultCluster(nil), joinStorm),
		alone("peers-idle", defaultCluster(limitFiles), idleConnections),
	})
}

// defaultCluster starts a name server and a broker. confine, unless nil, changes how the broker is run.
func defaultCluster(confine func(*oracle.Command)) func(*rig) error {
	return func(r *rig) (err error) {
		if r.nameServer, err = r.launch(r.server.NameServer, nil); err != nil {
			return err
		}
		r.broker, err = r.launch(func(n oracle.Node) oracle.Command {
			c := r.server.Broker(n)
			if confine != nil {
				confine(&c)
			}
			return c
		}, nil)
		return err
	}
}

func (r *rig) topicWithQueues(name string, queues int32) error {
	h := header.CreateTopic{Topic: name, DefaultTopic: "TBW102", ReadQueues: queues, WriteQueues: queues, Perm: 6, FilterType: "SINGLE_TAG"}
	_, err := r.call(r.broker.Addr(), protocol.UpdateAndCreateTopic, &h, nil)
	return err
}

// errWrongBytes ends a case. Any other failure of a peer is counted, and becomes a figure.
var errWrongBytes = errors.New("the broker returned the wrong bytes")

// failures counts the peers or requests that the broker cut off, refused or left waiting.
type failures struct {
	mu    sync.Mutex
	count int
	wrong error
}

// note takes the outcome of a peer or a request, and prints the first failure.
func (f *failures) note(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case errors.Is(err, errWrongBytes):
		f.wrong = err
	case err != nil:
		if f.count == 0 {
			fmt.Printf("    the first failure: %.200s\n", err)
		}
		f.count++
	}
}

func (r *rig) recordFailures(figure *row, f *failures) error {
	r.record(figure, float64(f.count))
	return f.wrong
}

// withPeer runs act on a connection of its own.
func (r *rig) withPeer(act func(*peerConn) error) error {
	p, err := r.dialPeer()
	if err != nil {
		return err
	}
	defer p.close()
	return act(p)
}

// crowd runs act on count connections at once, and waits for them all.
func (r *rig) crowd(count int, failed *failures, act func(i int, p *peerConn) error) {
	var all sync.WaitGroup
	for i := range count {
		all.Go(func() { failed.note(r.withPeer(func(p *peerConn) error { return act(i, p) })) })
	}
	all.Wait()
}
