package main

// The case of many members that join one group at once.

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
)

var (
	joinNotices = &row{name: "1,000 members join: most notices for one", limit: 25}
	joinUntold  = &row{name: "1,000 members join: not told of the last", exact: true}
	joinFailed  = &row{name: "1,000 members join: heartbeats that failed or took over 3 s", exact: true}
	joinSlowest = &row{name: "1,000 members join: slowest heartbeat, ms"}
	joinCPU     = &row{name: "1,000 members join: CPU, s"}
)

func joinFigures() []*row { return []*row{joinNotices, joinUntold, joinFailed, joinSlowest, joinCPU} }

// A joiner acts as a push consumer does. After a notice it asks for its group's members,
// and it has one such request on its way at most.
type joiner struct {
	*peerConn
	id       string
	sent     time.Time // its heartbeat
	waited   time.Duration
	joined   bool
	notices  int
	notified time.Time
	members  []byte // the last list
}

// run returns when the connection fails or is closed. It keeps the time of its latest frame in heard.
func (j *joiner) run(heard *atomic.Int64) error {
	const group, listOpaque = "storm", 1
	list := newRequest(protocol.GetConsumerListByGroup, &header.ConsumerGroup{Group: group})
	list.Opaque = listOpaque
	j.sent = time.Now()
	err := j.ask(heartbeatRequest(j.id, group, subscription("Orders", "paid")))
	for asking, stale := false, false; err == nil; {
		var frame *protocol.Frame
		if frame, err = j.next(); err != nil {
			break
		}
		now := time.Now()
		heard.Store(now.UnixNano())
		switch {
		case !frame.IsResponse() && frame.Code == protocol.NotifyConsumerIDsChanged && frame.Fields.Get("consumerGroup") == group:
			j.notices++
			j.notified, stale = now, true
		case !frame.IsResponse():
			return fmt.Errorf("%w: a member was sent %s", errWrongBytes, frame.Name())
		case frame.Opaque == listOpaque:
			j.members, asking = append(j.members[:0], frame.Body...), false
		default:
			err = frame.Err()
			j.waited, j.joined = now.Sub(j.sent), err == nil
		}
		if err == nil && stale && !asking {
			asking, stale = true, false
			err = j.ask(list)
		}
	}
	return err
}

func joinStorm(r *rig) error {
	const count, spread, timeout, patience = 1000, 2 * time.Second, 3 * time.Second, 30 * time.Second
	joiners, ids := make([]joiner, count), make([]string, count)
	for i := range joiners {
		p, err := r.dialPeer()
		if err != nil {
			return err
		}
		r.ends = append(r.ends, p.close)
		ids[i] = fmt.Sprintf("10.0.0.1@%04d#1234567890123456", i)
		joiners[i] = joiner{peerConn: p, id: ids[i]}
	}
	before, err := cpuTime(r.broker.PID())
	if err != nil {
		return err
	}
	var heard atomic.Int64
	var running sync.WaitGroup
	ends, began := make([]error, count), time.Now()
	for i := range joiners {
		time.Sleep(time.Until(began.Add(spread * time.Duration(i) / count)))
		running.Go(func() { ends[i] = joiners[i].run(&heard) })
	}
	heard.Store(time.Now().UnixNano())
	for time.Since(time.Unix(0, heard.Load())) < timeout && time.Since(began) < patience {
		time.Sleep(100 * time.Millisecond)
	}
	after, err := cpuTime(r.broker.PID())
	// Members that left one by one would cause more notices.
	r.broker.Kill()
	running.Wait()

	lastJoin := slices.MaxFunc(joiners, func(a, b joiner) int { return a.sent.Compare(b.sent) }).sent
	var failed, untold failures
	var notices int
	var slowest time.Duration
	for i, j := range joiners {
		notices, slowest = max(notices, j.notices), max(slowest, j.waited)
		switch {
		case !j.joined || errors.Is(ends[i], errWrongBytes):
			failed.note(ends[i])
		case j.waited > timeout:
			failed.note(fmt.Errorf("a heartbeat took %v", j.waited))
		}
		var list body.ConsumerList
		if fastjson.Unmarshal(j.members, &list) != nil || !slices.Equal(slices.Sorted(slices.Values(list.ClientIDs)), ids) || j.notified.Before(lastJoin) {
			untold.note(fmt.Errorf("%s knows of %d members", j.id, len(list.ClientIDs)))
		}
	}
	r.record(joinNotices, float64(notices))
	r.record(joinSlowest, 1000*slowest.Seconds())
	r.record(joinCPU, (after - before).Seconds())
	return errors.Join(err, r.recordFailures(joinUntold, &untold), r.recordFailures(joinFailed, &failed))
}
