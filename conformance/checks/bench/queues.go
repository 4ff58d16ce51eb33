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

func queueFigures() []*row {
	return []*row{manyQueues.share, manyQueues.memory, manyQueues.clean, manyQueues.killed, mostQueues.share, mostQueues.memory, mostQueues.clean, mostQueues.killed}
}

func queueCases() []caseGroup {
	return []caseGroup{alone("queues-20000", fewFiles, spread(20_000, manyQueues)), alone("queues-100000", fewFiles, spread(100_000, mostQueues))}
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
