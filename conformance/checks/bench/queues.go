package main

// The cases of many queues.

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/internal/tools/load"
)

// queueRows are the figures for one count of queues.
type queueRows struct{ share, memory, clean, killed *row }

func newQueueRows(count string, share, start float64) queueRows {
	return queueRows{
		&row{name: count + " queues: rate, % of that at 16", more: true, limit: share}, &row{name: count + " queues: memory, MiB"},
		&row{name: count + " queues: first send after a stop, s", limit: start}, &row{name: count + " queues: first send after kill -9, s", limit: start},
	}
}

var manyQueues, mostQueues = newQueueRows("20,000", 70, 5), newQueueRows("100,000", 0, 0)

var (
	millionQueues = queueRows{
		&row{name: "1,000,000 queues: rate, % of that at 16", more: true, limit: 70}, &row{name: "1,000,000 queues: memory, MiB", limit: 1024},
		&row{name: "1,000,000 queues: first send after a stop, s", limit: 5}, &row{name: "1,000,000 queues: first send after kill -9, s"},
	}
	millionStops = [2]*row{{name: "1,000,000 queues: a stop that makes their files, s"}, {name: "1,000,000 queues: a stop that writes to them all, s"}}
)

func queueFigures() (rows []*row) {
	for _, f := range []queueRows{manyQueues, mostQueues, millionQueues} {
		rows = append(rows, f.share, f.memory, f.clean, f.killed)
	}
	return append(rows, millionStops[:]...)
}

func queueCases() []caseGroup {
	return []caseGroup{
		alone("queues-20000", fewFiles, spread(20_000, manyQueues)),
		alone("queues-100000", fewFiles, spread(100_000, mostQueues)),
		alone("queues-1000000", fewFiles, million),
	}
}

// entriesPerTurn is how many entries a queue gathers, among very many, before the store writes it.
const entriesPerTurn = 72

// million measures the steady state, in which the broker holds as many queue entries in memory
// as it ever will, and writes them to their files as fast as new ones come. That takes a whole
// round of turns to reach. The messages of that round are small, so that the disk can hold them.
func million(r *rig) error {
	const queues = 1_000_000
	o := r.options()
	o.Duration, o.Timeout = 4*r.period, 5*time.Minute
	few, err := r.report(o)
	if err != nil {
		return err
	}
	o.Topic, o.Queues = "Million", queues
	oneEach, round := o, o
	oneEach.Duration, oneEach.Count = 0, queues
	round.Duration, round.Count, round.Size, round.Batch = 0, entriesPerTurn*queues, 16, 4
	err = r.stopAfter(oneEach, millionStops[0])
	if err == nil {
		err = errors.Join(r.restart(false, millionQueues.clean), syncDisk(r.dir))
	}
	if err != nil {
		return err
	}
	peak := watchMemory(r.broker.PID())
	var many *load.Result
	if _, err = r.report(round); err == nil {
		many, err = r.report(o)
	}
	if r.record(millionQueues.memory, mebibytes(peak())); err != nil {
		return err
	}
	r.record(millionQueues.share, 100*many.Rate/few.Rate)
	r.broker.command.BootTimeout = time.Hour
	if err := r.restart(true, millionQueues.killed); err != nil {
		return err
	}
	err = r.stopAfter(oneEach, millionStops[1])
	if err == nil {
		err = r.boot(r.broker)
	}
	if err != nil {
		return err
	}
	return many.ReadBack(r.ctx)
}

// report runs a load, all of which must be acknowledged, and prints its rate.
func (r *rig) report(o load.Options) (*load.Result, error) {
	result, err := load.Run(r.ctx, o)
	if err != nil {
		return nil, err
	}
	if len(result.Refusals) > 0 {
		return nil, fmt.Errorf("sends were refused: %v", result.Refusals)
	}
	fmt.Printf("    %.0f messages of %d bytes a second to %d queues, the slowest in %d ms\n", result.Rate, o.Size, o.Queues, result.Latency.Max/1000)
	return result, nil
}

// stopAfter runs a load, and times the clean stop that follows it at once.
func (r *rig) stopAfter(o load.Options, figure *row) error {
	if _, err := r.report(o); err != nil {
		return err
	}
	began := time.Now()
	err := r.broker.Stop(r.ctx)
	r.record(figure, time.Since(began).Seconds())
	return err
}

// spread sends for long enough to take in several checkpoints, which write to every queue.
func spread(queues int, figures queueRows) func(*rig) error {
	return func(r *rig) error {
		run := func(queues int, periods time.Duration) (results [2]*load.Result, rate float64, err error) {
			var both errgroup.Group
			for i := range results {
				o := r.options()
				o.Topic, o.Queues, o.Connections, o.Duration = fmt.Sprint("Queues", queues, "-", i), queues/2, 2, periods*r.period
				both.Go(func() (err error) {
					results[i], err = load.Run(r.ctx, o)
					return err
				})
			}
			if err = both.Wait(); err == nil {
				rate = results[0].Rate + results[1].Rate
			}
			fmt.Printf("    %.0f sends a second to %d queues\n", rate, queues)
			return results, rate, err
		}
		_, few, err := run(16, 4)
		if err != nil {
			return err
		}
		// The first messages make the queues' folders and files.
		if _, _, err := run(queues, 1); err != nil {
			return err
		}
		if err := errors.Join(r.restart(false, figures.clean), syncDisk(r.dir)); err != nil {
			return err
		}
		peak := watchMemory(r.broker.PID())
		results, many, err := run(queues, 4)
		if r.record(figures.memory, mebibytes(peak())); err != nil {
			return err
		}
		r.record(figures.share, 100*many/few)
		if err := r.restart(true, figures.killed); err != nil {
			return err
		}
		return errors.Join(results[0].ReadBack(r.ctx), results[1].ReadBack(r.ctx))
	}
}
