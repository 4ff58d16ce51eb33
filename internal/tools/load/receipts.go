package load

// receipts are what one sender was promised, in a bit for each request: a list
// of offsets would outgrow the server's own memory within seconds.
type receipts struct {
	acknowledged bitset // by request number
	count        int64  // of messages
	// sum adds up a hash of each message's number, queue and offset. Reading back
	// gives the same sum, in any order, only if each is where its reply said.
	sum   uint64
	spans []span // for each queue, in the order of their turns
}

// A span is the offsets from first up to end. The zero span is empty.
type span struct{ first, end int64 }

func (s span) join(other span) span {
	switch {
	case s.end == 0:
		return other
	case other.end == 0:
		return s
	}
	return span{min(s.first, other.first), max(s.end, other.end)}
}

func (r *receipts) add(request int64, batch, turn int, offset int64) {
	n := int64(batch)
	r.acknowledged.set(request)
	r.count += n
	r.spans[turn] = r.spans[turn].join(span{offset, offset + n})
	for i := range n {
		r.sum += placeHash(request*n+i, turn, offset+i)
	}
}

func placeHash(number int64, turn int, offset int64) uint64 {
	return mix(mix(uint64(number)*maxQueues+uint64(turn)) + uint64(offset))
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x += 0x9E3779B97F4A7C15
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}

type bitset []uint64

func (b *bitset) set(i int64) {
	for int64(len(*b)) <= i/64 {
		*b = append(*b, 0)
	}
	(*b)[i/64] |= 1 << (i % 64)
}

func (b bitset) has(i int64) bool { return i/64 < int64(len(b)) && b[i/64]&(1<<(i%64)) != 0 }
