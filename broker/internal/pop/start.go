package pop

// Where a group starts and resumes in a queue.

import "github.com/goddard-mq/goddard/broker/internal/offsets"

// position returns a group's stored offset, or -1, where it would read, and the queue's end.
func (p *Pops) position(at Place) (stored, from, end int64) {
	stored, _ = p.cfg.Offsets.Get(at.Key, at.Queue)
	first, end := p.cfg.Store.Bounds(at.queueID())
	return stored, min(max(stored, first), end), end
}

// initialOffset returns where a group starts in a queue that had messages when it came.
// As in Java, the latest message is the last one, or the very first of a young queue.
func (p *Pops) initialOffset(at Place, req *Request) int64 {
	first, end := p.cfg.Store.Bounds(at.queueID())
	if req.FromFirst {
		return first
	}
	if p.cfg.Settings.InitPopOffsetByCheckMsgInMem && p.cfg.Reader.IsYoung(at.queueID()) {
		return first
	}
	return max(first, end-1)
}

// begin returns where a pop reads a queue from, and the queue's end, and moves the
// group there. joined says that the group has just got its first offset in the queue,
// which the caller saves. It runs under the group's lock.
func (p *Pops) begin(at Place, req *Request) (from, end int64, joined bool, err error) {
	stored, _ := p.cfg.Offsets.Get(at.Key, at.Queue)
	resume, decided, err := p.cfg.Progress.Resume(at.Key, at.Queue)
	if err == nil && !decided {
		resume, err = p.cfg.Progress.Begin(at.Key, at.Queue, p.initialOffset(at, req))
	}
	if err != nil {
		return 0, 0, false, err
	}
	first, end := p.cfg.Store.Bounds(at.queueID())
	from, err = p.pastFloor(at, min(max(resume, first), end))
	if err == nil && from > resume {
		err = p.cfg.Progress.Expire(at.Key, at.Queue, from)
	}
	if err == nil {
		err = p.cfg.Offsets.Advance(at.Key, at.Queue, stored, from)
	}
	return from, end, stored < 0, err
}

// saveStart saves a group's first offset in a queue. Without it, after a crash, Java
// would have the group join again at the end, and nothing would tie the group to
// its retries, for its lag or for the deletion of its topic.
func (p *Pops) saveStart(key offsets.Key) {
	if err := p.cfg.Offsets.Flush(); err != nil {
		p.cfg.Log.Error("cannot save where a group starts", "topic", key.Topic, "group", key.Group, "error", err)
	}
}
