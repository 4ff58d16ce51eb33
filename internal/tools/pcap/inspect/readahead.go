package inspect

import (
	"iter"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
)

// A batch of events ends at either limit. Three exist at a time.
const (
	batchEvents = 512
	batchBytes  = 1 << 20
)

// read is an event, and the capture's start as it was known then.
type read struct {
	*capture.Event
	start time.Time
}

func all(r *capture.Reader) iter.Seq2[read, error] {
	return func(yield func(read, error) bool) {
		for e, err := range r.All() {
			if !yield(read{e, r.Start()}, err) {
				return
			}
		}
	}
}

// ahead is all, but files are read on a second goroutine. A pipe is not, since
// its events must show as they come, and a read of it could not be stopped.
func ahead(r *capture.Reader) iter.Seq2[read, error] {
	if _, size := r.Progress(); size <= 0 {
		return all(r)
	}
	return func(yield func(read, error) bool) {
		batches, stop := make(chan []read, 1), make(chan struct{})
		var failure error // of the reader, once batches is closed
		go func() {
			defer close(batches)
			failure = readBatches(r, batches, stop)
		}()
		defer func() {
			close(stop)
			for range batches { // until the reader is done with r
			}
		}()
		for batch := range batches {
			for _, e := range batch {
				if !yield(e, nil) {
					return
				}
			}
		}
		if failure != nil {
			yield(read{}, failure)
		}
	}
}

func readBatches(r *capture.Reader, batches chan<- []read, stop <-chan struct{}) error {
	var batch []read
	var bytes int64
	defer func() { batches <- batch }()
	for e, err := range all(r) {
		if err != nil {
			return err
		}
		if batch, bytes = append(batch, e), bytes+e.Size; len(batch) < batchEvents && bytes < batchBytes {
			continue
		}
		batches <- batch
		batch, bytes = make([]read, 0, batchEvents), 0
		select {
		case <-stop:
			return nil
		default:
		}
	}
	return nil
}
