package main

// The cases of many large requests or replies at once, on a broker in a small container.

import (
	"errors"
	"runtime"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol"
)

// crowdSize is how many peers make a large request at once.
const crowdSize = 64

// A largeCase is one kind of request.
type largeCase struct {
	name           string
	memory, failed *row
	// prepare stores what the requests need, and returns them.
	prepare func(*rig) (*largeLoad, error)
}

// A largeLoad runs in two rounds. In round 1 each peer pauses before it reads its
// reply, and before the last quarter of a large request.
type largeLoad struct {
	peers   int
	request func(round, peer int) *protocol.Frame
	// check, unless nil, looks at a reply that reports success.
	check func(round, peer int, reply *protocol.Frame) error
	// during, unless nil, runs beside the peers of each round.
	during func(round int) error
	// readBack, unless nil, checks what the requests stored, if none of them failed.
	readBack func(*peerConn) error
}

const largeRounds = 2

func newLargeCase(name, title string, prepare func(*rig) (*largeLoad, error)) largeCase {
	return largeCase{"peers-large-" + name, &row{name: title + ": memory, MiB", limit: 224}, &row{name: title + ": failed", exact: true}, prepare}
}

var largeCases = []largeCase{
	newLargeCase("polls", "4 MiB wakes 200 long polls", wokenPolls),
	newLargeCase("queries", "64 key queries of 12 MiB", keyQueries),
	newLargeCase("views", "64 views of 4 MiB", largeViews),
	newLargeCase("pops", "64 pops of 4 MiB", largePops),
	newLargeCase("peeks", "64 peeks of 4 MiB", largePeeks),
	newLargeCase("sends", "64 sends of 4 MiB", largeSends),
	newLargeCase("batches", "64 batches of 4 MiB", largeBatches),
	newLargeCase("sendbacks", "64 send-backs of 4 MiB", largeSendBacks),
	newLargeCase("topics", "64 tables of 20,000 topics", topicTables),
	newLargeCase("heartbeats", "64 heartbeats of 2,000 subscriptions", largeHeartbeats),
	newLargeCase("locks", "64 requests for 20,000 locks", largeLocks),
}

func largeRequestFigures() (rows []*row) {
	for _, c := range largeCases {
		rows = append(rows, c.memory, c.failed)
	}
	return rows
}

func largeRequestCases() (groups []caseGroup) {
	for _, c := range largeCases {
		groups = append(groups, alone(c.name, defaultCluster(limitMemory), c.run))
	}
	return groups
}

func limitMemory(c *oracle.Command) { c.Env = append(c.Env, "GOMEMLIMIT=128MiB") }

func (c largeCase) run(r *rig) error {
	l, err := c.prepare(r)
	if err != nil {
		return err
	}
	var failed failures
	peak := watchMemory(r.broker.PID())
	for round := 0; round < largeRounds && err == nil; round++ {
		err = l.runRound(r, round, &failed)
	}
	if err == nil && l.readBack != nil && failed.count == 0 {
		err = r.withPeer(l.readBack)
	}
	r.record(c.memory, mebibytes(peak()))
	return errors.Join(err, r.recordFailures(c.failed, &failed))
}

func (l *largeLoad) runRound(r *rig, round int, failed *failures) error {
	defer runtime.GC() // the peers' buffers, which would otherwise pile up to gigabytes
	pause := time.Duration(round) * collectorPause
	requests := make([]*protocol.Frame, l.peers)
	for i := range requests {
		requests[i] = l.request(round, i)
	}
	beside := make(chan error, 1)
	if l.during == nil {
		beside <- nil
	} else {
		go func() { beside <- l.during(round) }()
	}
	r.crowd(l.peers, failed, func(i int, p *peerConn) error {
		content := requests[i].Body
		cut := len(content) * 3 / 4
		if err := p.write(requests[i].AppendHead(nil), content[:cut]); err != nil {
			return err
		}
		if cut > 0 {
			time.Sleep(pause)
			if err := p.write(content[cut:]); err != nil {
				return err
			}
		}
		// The pause counts from the reply's first byte, which a long poll has to wait for.
		if err := p.awaitByte(); err != nil {
			return err
		}
		time.Sleep(pause)
		reply, err := p.reply()
		if err != nil || l.check == nil {
			return err
		}
		return l.check(round, i, reply)
	})
	return <-beside
}
