package remoting

import "slices"

// A Source is the body of a reply that stays where it is until the peer takes it. One
// goroutine at a time uses it.
type Source interface {
	Len() int
	// Footprint is the memory that it holds meanwhile.
	Footprint() int
	// Copy fills dst with the bytes from an offset on. A failure closes the connection.
	Copy(dst []byte, from int) error
	// Release is the last call.
	Release()
}

// A Lender is a Source whose bytes a socket can take from where they lie.
type Lender interface {
	Source
	// Lend appends to dst the bytes from an offset on, as far as dst has capacity and they
	// are in memory. They are valid until Return, which must follow soon if any were
	// appended. Unless first is set, the caller holds other loans, and Lend must not wait.
	Lend(dst [][]byte, from int, first bool) [][]byte
	Return()
}

// output is frames that are yet to be sent, in order.
type output struct {
	bytes   []byte
	sources []placedSource
	// sourced is the length of all the sources.
	sourced int
	// charged is how much of the budget's memory it has, and bulk how much of that is large bodies.
	charged, bulk int

	// Sending has reached bytes[sent], sources[next], and offset taken in that.
	sent, next, taken int
}

// placedSource is a body that comes before output.bytes[at].
type placedSource struct {
	Source
	at int
}

func (o *output) size() int {
	if o == nil {
		return 0
	}
	return len(o.bytes) + o.sourced
}

func (o *output) attach(body Source) {
	o.sources = append(o.sources, placedSource{body, len(o.bytes)})
	o.sourced += body.Len()
}

func (o *output) isSent() bool { return o.sent == len(o.bytes) && o.next == len(o.sources) }

// before returns where the bytes end that come before a source, or after the last.
func (o *output) before(source int) int {
	if source < len(o.sources) {
		return o.sources[source].at
	}
	return len(o.bytes)
}

// advance passes over n bytes that have been sent, and releases the sources among them.
func (o *output) advance(n int) {
	for {
		own := min(n, o.before(o.next)-o.sent)
		o.sent += own
		n -= own
		if n == 0 {
			return
		}
		body := o.sources[o.next]
		part := min(n, body.Len()-o.taken)
		o.taken += part
		n -= part
		if o.taken == body.Len() {
			body.Release()
			o.next, o.taken = o.next+1, 0
		}
	}
}

// copyTo fills the capacity of dst with what is to be sent next, as far as there is any.
func (o *output) copyTo(dst []byte) ([]byte, error) {
	for at, next, from := o.sent, o.next, o.taken; ; next, from = next+1, 0 {
		end := o.before(next)
		dst = append(dst, o.bytes[at:min(end, at+cap(dst)-len(dst))]...)
		if len(dst) == cap(dst) || next == len(o.sources) {
			return dst, nil
		}
		body, start := o.sources[next], len(dst)
		dst, at = dst[:min(cap(dst), start+body.Len()-from)], end
		if err := body.Copy(dst[start:], from); err != nil {
			return nil, err
		}
	}
}

// borrow fills the capacity of pieces with what is to be sent next, up to the first bytes
// that cannot be lent. The sources from o.next up to lent are owed a Return.
func (o *output) borrow(pieces [][]byte) (_ [][]byte, lent int) {
	lent = o.next
	for at, next, from := o.sent, o.next, o.taken; len(pieces) < cap(pieces); next, from = next+1, 0 {
		if end := o.before(next); end > at {
			pieces, at = append(pieces, o.bytes[at:end]), end
		}
		if next == len(o.sources) {
			return pieces, next
		}
		body, lends := o.sources[next].Source.(Lender)
		start := len(pieces)
		if lends && start < cap(pieces) {
			pieces = body.Lend(pieces, from, next == o.next)
		}
		if len(pieces) == start {
			return pieces, next
		}
		lent = next + 1
		for _, piece := range pieces[start:] {
			from += len(piece)
		}
		if from < body.Len() {
			break
		}
	}
	return pieces, lent
}

func (o *output) giveBack(lent int) {
	for _, body := range slices.Backward(o.sources[o.next:lent]) {
		body.Source.(Lender).Return()
	}
}

// charge counts more of the output's memory against a budget.
func (o *output) charge(b *budget, bytes int) {
	o.charged += bytes
	b.output.Add(int64(bytes))
}

// recycle ends the output, sent or not.
func (o *output) recycle(b *budget) {
	for _, body := range o.sources[o.next:] {
		body.Release()
	}
	clear(o.sources)
	if o.charged > 0 {
		b.release(o.charged, o.bulk)
	}
	*o = output{bytes: o.bytes[:0], sources: o.sources[:0]}
	if cap(o.bytes) <= 2*highWater {
		b.outputs.Put(o)
	}
}
