package rate

import (
	"encoding/binary"
	"time"
)

// The windows. As on Java, each moves in steps: of 10 seconds, 10 minutes and an hour.
const (
	Minute = iota
	Hour
	Day
)

// shape returns a window's step in intervals, and its length in steps.
func shape(window int) (step, steps int32) {
	return [...]int32{1, 60, 360}[window], [...]int32{6, 6, 24}[window]
}

// start returns a window's first interval.
func start(window int, now int32) int32 {
	step, steps := shape(window)
	return (now/step - steps) * step
}

// Window is what was counted over some time.
type Window struct {
	Tally
	Length time.Duration // shorter than the window while the meter is young
}

// PerSecond spreads one of the window's numbers over its length.
func (w Window) PerSecond(n int64) float64 {
	if w.Length == 0 {
		return 0
	}
	return float64(n) / w.Length.Seconds()
}

// Windows holds a minute, an hour and a day.
type Windows [3]Window

// history is the last day of a meter.
type history struct {
	born, at int32
	open     Tally // of the interval at
	// closed holds, oldest first and as varints, how long before at each earlier
	// interval was, and its tally. Those that a window has left behind are merged
	// into steps of the next, so there are at most 40.
	closed []byte
}

func (h *history) each(visit func(at int32, t Tally)) {
	for rest := h.closed; len(rest) > 0; {
		var v [4]int64
		for i := range v {
			value, size := binary.Uvarint(rest)
			v[i], rest = int64(value), rest[size:]
		}
		visit(h.at-int32(v[0]), Tally{v[1], v[2], v[3]})
	}
	visit(h.at, h.open)
}

func (h *history) add(now int32, t Tally) {
	if now != h.at {
		h.advance(now)
	}
	h.open = h.open.plus(t)
}

func (h *history) advance(now int32) {
	var room [512]byte
	packed := room[:0]
	var last int32
	var merged Tally
	flush := func() {
		if merged != (Tally{}) {
			for _, v := range [...]int64{int64(now - last), merged.Count, merged.Sum, merged.Times} {
				packed = binary.AppendUvarint(packed, uint64(v))
			}
		}
	}
	h.each(func(at int32, t Tally) {
		for window := Minute; window <= Day; window++ {
			if step, _ := shape(window); at >= start(window, now) {
				at -= at % step
				if at != last {
					flush()
					last, merged = at, Tally{}
				}
				merged = merged.plus(t)
				return
			}
		}
	})
	flush()
	h.closed, h.at, h.open = append(h.closed[:0], packed...), now, Tally{}
}

func (h *history) addTo(sum *Windows, now int32) {
	for window := range sum {
		w := &sum[window]
		step, steps := shape(window)
		w.Length = max(w.Length, time.Duration(min(steps, now/step-h.born/step)*step)*Interval)
		h.each(func(at int32, t Tally) {
			if at >= start(window, now) && at < now-now%step {
				w.Tally = w.plus(t)
			}
		})
	}
}
