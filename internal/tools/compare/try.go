package compare

import "maps"

// Try is [Comparer.Replies] without the learning, for a reply that may be asked
// for again or set aside.
func (c *Comparer) Try(want, got Half) []Difference {
	// A trial appends to the spans, which only spare capacity notices.
	c.clock.spans = forget(c.clock.spans)
	trial := *c
	trial.clock.stored = nil
	trial.learned = maps.Clone(c.learned)
	for name, m := range c.learned {
		trial.learned[name] = &mapping{old: m.young}
		if m.young[0] != nil {
			trial.learned[name].young = [2]map[string]string{{}, {}}
		}
	}
	return trial.Replies(want, got)
}
