package store

// indexGap returns the boundary from which Java's index must be made again, or the
// log's end. After a crash Java deletes the file that is not full, and indexes only
// what it replays, so its next file may begin well after the last one ends.
func (r *recovery) indexGap() int64 {
	for _, between := range r.index.FileBreaks() {
		from := max(r.log.FrameStart(between.After), r.log.Start())
		if r.hasKeys(from, between.After, min(r.log.FrameStart(between.Before), r.end)) {
			return from // the last record's keys may have run on into the lost file
		}
	}
	return r.end
}

// hasKeys reports whether a record in a stretch of the log, other than the one at
// except, has a key that both Javas index. What can't be read counts as none.
func (r *recovery) hasKeys(from, except, limit int64) (found bool) {
	scanner := r.log.Scanner(from, false)
	defer scanner.Close()
	for !found && scanner.Offset() < limit {
		v, _ := scanner.Next(limit)
		if v == nil {
			break
		}
		if d := derive(v); v.LogOffset() != except {
			d.eachKey(func(_ []byte, tag bool) { found = found || !tag })
		}
	}
	return found
}
