package renewal

import (
	"container/heap"
	"time"
)

// A queue is a heap of entries, with the earliest first.
type queue []*entry

func (q *queue) add(e *entry, at time.Time) {
	e.in, e.at = q, at
	heap.Push(q, e)
}

// dequeue takes an entry out of its queue, if it is in one.
func (e *entry) dequeue() {
	if e.in != nil {
		heap.Remove(e.in, e.index)
		e.in = nil
	}
}

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].at.Before(q[j].at) }

func (q queue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *queue) Push(x any) {
	e := x.(*entry)
	e.index = len(*q)
	*q = append(*q, e)
}

func (q *queue) Pop() any {
	last := len(*q) - 1
	e := (*q)[last]
	(*q)[last] = nil
	*q = (*q)[:last]
	return e
}
