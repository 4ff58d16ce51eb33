package queue

import "strconv"

// Digest sums up the bounds of every queue, so that a lost or shortened one is
// noticed at the next start. It is never 0. It is for the appender, who keeps the
// sum up to date with each change of a bound.
func (s *Set) Digest() uint64 { return s.digest | 1 }

// term is the queue's share of the digest.
func (q *Queue) term() uint64 {
	if q.Empty() {
		return 0
	}
	return mix(mix(q.serial+uint64(q.min)) + uint64(q.end))
}

// sumDigest is for when bounds have been read from files.
func (s *Set) sumDigest() {
	s.digest = 0
	for _, q := range s.All() {
		s.digest += q.term()
	}
}

// serialOf mixes the FNV-1a hash of "topic/id". Saved digests depend on it.
func serialOf(topic string, id int32) uint64 {
	var buf [300]byte
	hash := uint64(14695981039346656037)
	for _, c := range strconv.AppendInt(append(append(buf[:0], topic...), '/'), int64(id), 10) {
		hash = (hash ^ uint64(c)) * 1099511628211
	}
	return mix(hash)
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}
