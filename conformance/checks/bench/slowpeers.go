package main

// The cases of consumers and producers that pause, or that are on a slow link.

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"
)

// collectorPause is how long a consumer reads nothing, as a JVM may while it collects garbage.
const collectorPause = 2 * time.Second

var (
	pausedCut   = &row{name: "20 consumers that pause: cut off", exact: true}
	trickleCut  = &row{name: "A consumer on a slow link: cut off", exact: true}
	fastFailed  = &row{name: "A fast client beside them: cut off", exact: true}
	fastSend    = &row{name: "A fast client beside them: slowest send, ms", limit: 500}
	fastPull    = &row{name: "A fast client beside them: slowest pull, ms", limit: 500}
	pausingRows = newProducerRows("10 slow producers that pause")
	steadyRows  = newProducerRows("30 slow producers")
)

type producerRows struct{ cut, last *row }

func newProducerRows(name string) producerRows {
	return producerRows{&row{name: name + ": cut off", exact: true}, &row{name: name + ": the last is done, s", limit: 15}}
}

func slowPeerFigures() []*row {
	return []*row{pausedCut, trickleCut, fastFailed, fastSend, fastPull, pausingRows.cut, pausingRows.last, steadyRows.cut, steadyRows.last}
}

func slowPeerCases() []caseGroup {
	return []caseGroup{{name: "peers-slow", start: defaultCluster(nil), cases: []step{
		{name: "peers-slow-consumers", run: slowConsumers},
		{name: "peers-slow-producers-pausing", run: slowProducers("Pausing", 10, 1500*time.Millisecond, pausingRows)},
		{name: "peers-slow-producers-steady", run: slowProducers("Steady", 30, 0, steadyRows)},
	}}}
}

func slowConsumers(r *rig) error {
	const topic, messages = "SlowConsumers", 4
	if _, err := r.storeLarge(topic, messages); err != nil {
		return err
	}
	consume := func(p *peerConn, pause time.Duration) error {
		for queue := range messages {
			pull := pullRequest(topic, queue, 0)
			pull.Opaque = int32(queue)
			if err := p.ask(pull); err != nil {
				return err
			}
		}
		time.Sleep(pause)
		for range messages {
			reply, err := p.reply()
			if err != nil {
				return err
			}
			if err := checkMessage(reply.Body, numberedBody(int(reply.Opaque), largeBody)); err != nil {
				return err
			}
		}
		return nil
	}
	var paused, trickling, fast failures
	var slow, witness sync.WaitGroup
	ctx, stop := context.WithCancel(r.ctx)
	witness.Go(func() { fast.note(r.withPeer(func(p *peerConn) error { return r.fastClient(ctx, p) })) })
	slow.Go(func() {
		r.crowd(20, &paused, func(_ int, p *peerConn) error { return consume(p, collectorPause) })
	})
	slow.Go(func() {
		r.crowd(1, &trickling, func(_ int, p *peerConn) error {
			// By default it trickles for longer than a peer may make no progress.
			p.in = bufio.NewReader(trickle{p.socket, time.Now().Add(12 * r.period)})
			return errors.Join(p.socket.SetReadBuffer(linkBuffer), consume(p, 0))
		})
	})
	slow.Wait()
	stop()
	witness.Wait()
	return errors.Join(r.recordFailures(pausedCut, &paused), r.recordFailures(trickleCut, &trickling), r.recordFailures(fastFailed, &fast))
}

// A trickle reads 64 KiB a second until some time, and then all that there is.
type trickle struct {
	from  io.Reader
	until time.Time
}

func (t trickle) Read(b []byte) (int, error) {
	if time.Now().Before(t.until) {
		time.Sleep(time.Second / 16)
		b = b[:min(len(b), 4<<10)]
	}
	return t.from.Read(b)
}

// fastClient sends 1 KiB and pulls it, again and again until ctx ends.
func (r *rig) fastClient(ctx context.Context, p *peerConn) error {
	const topic = "Fast"
	if err := r.topicWithQueues(topic, 1); err != nil {
		return err
	}
	var slowestSend, slowestPull time.Duration
	defer func() {
		r.record(fastSend, 1000*slowestSend.Seconds())
		r.record(fastPull, 1000*slowestPull.Seconds())
	}()
	for n := 0; ctx.Err() == nil; n++ {
		content, began := numberedBody(n, 1024), time.Now()
		if _, err := p.call(sendRequest(topic, 0, content)); err != nil {
			return err
		}
		sent := time.Now()
		if err := p.readBack(topic, 0, int64(n), content); err != nil {
			return err
		}
		slowestSend, slowestPull = max(slowestSend, sent.Sub(began)), max(slowestPull, time.Since(sent))
		time.Sleep(10 * time.Millisecond)
	}
	return nil
}

// slowProducers has each producer send one large message to a queue of its own.
func slowProducers(topic string, count int, pause time.Duration, figures producerRows) func(*rig) error {
	return func(r *rig) error {
		if err := r.topicWithQueues(topic, int32(count)); err != nil {
			return err
		}
		var cut failures
		stored, began := make([]bool, count), time.Now()
		r.crowd(count, &cut, func(i int, p *peerConn) error {
			if err := p.writeSlowly(sendRequest(topic, i, numberedBody(i, largeBody)).AppendTo(nil), pause); err != nil {
				return err
			}
			_, err := p.reply()
			stored[i] = err == nil
			return err
		})
		r.record(figures.last, time.Since(began).Seconds())
		return errors.Join(r.recordFailures(figures.cut, &cut), r.withPeer(func(p *peerConn) (err error) {
			for i := 0; i < count && err == nil; i++ {
				if stored[i] {
					err = p.readBack(topic, i, 0, numberedBody(i, largeBody))
				}
			}
			return err
		}))
	}
}

// writeSlowly writes at 1 MB/s, and pauses after 3 MB. Like a real link, it cannot
// make up for the time that the broker keeps it waiting.
func (p *peerConn) writeSlowly(frame []byte, pause time.Duration) error {
	const chunkBytes, interval, pauseAt = 20_000, 20 * time.Millisecond, 3_000_000
	if err := p.socket.SetWriteBuffer(linkBuffer); err != nil {
		return err
	}
	tick := time.NewTicker(interval)
	defer tick.Stop()
	written := 0
	for chunk := range slices.Chunk(frame, chunkBytes) {
		if written == pauseAt {
			time.Sleep(pause)
		}
		<-tick.C
		if err := p.write(chunk); err != nil {
			return err
		}
		written += len(chunk)
	}
	return nil
}
