// Package history records what clients were told by a group of replicas, and checks
// afterwards that the replicas kept their word.
package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// A Place is an offset in one of the topic's queues.
type Place struct {
	Queue  int32
	Offset int64
}

func (p Place) String() string { return fmt.Sprintf("queue %d offset %d", p.Queue, p.Offset) }

// An Event is a broker's word that a message is at a place. A body is its identity.
type Event struct {
	Place
	Body   string
	Broker string
	At     time.Time
}

func (e Event) String() string {
	return fmt.Sprintf("%.40q at %v by %s at %s", e.Body, e.Place, e.Broker, e.At.Format("15:04:05.000"))
}

// A History is all that clients saw.
type History struct {
	// Repeats says that a message may be stored twice, as when a client library retries a
	// send, or a new master delivers a delayed message again.
	Repeats  bool
	Tried    map[string]bool // by body, whatever came of it
	Acked    []Event
	Consumed []Event
}

// Contents is what one replica holds in the end.
type Contents map[Place]string

// The kinds of violation.
const (
	Lost     = "an acknowledged message is lost"
	Reused   = "an offset was given to two messages"
	Vanished = "a consumed message has vanished"
	Invented = "a message was never sent, or is stored twice"
	Unequal  = "the replicas differ"
)

// Violations holds examples of each kind, in the order of the history.
type Violations map[string][]string

func (v Violations) add(kind, format string, args ...any) {
	v[kind] = append(v[kind], fmt.Sprintf(format, args...))
}

// String gives the count and the first few of each kind.
func (v Violations) String() (text string) {
	for _, kind := range slices.Sorted(maps.Keys(v)) {
		text += fmt.Sprintf("%s (%d times):\n", kind, len(v[kind]))
		for _, example := range v[kind][:min(3, len(v[kind]))] {
			text += "  " + example + "\n"
		}
	}
	return text
}

// Check holds the history against what each replica, by name, has in the end.
func (h History) Check(replicas map[string]Contents) Violations {
	found := Violations{}
	first := map[Place]Event{}
	for _, e := range slices.Concat(h.Acked, h.Consumed) {
		if earlier, seen := first[e.Place]; !seen {
			first[e.Place] = e
		} else if earlier.Body != e.Body {
			found.add(Reused, "%v, and %v", earlier, e)
		}
	}
	for _, e := range h.Consumed {
		if !h.Tried[e.Body] {
			found.add(Invented, "%v", e)
		}
	}
	names := slices.Sorted(maps.Keys(replicas))
	for _, name := range names {
		contents := replicas[name]
		for kind, events := range map[string][]Event{Lost: h.Acked, Vanished: h.Consumed} {
			for _, e := range events {
				if contents[e.Place] != e.Body {
					found.add(kind, "%v; %s has %.40q there", e, name, contents[e.Place])
				}
			}
		}
		stored := map[string]bool{}
		for _, place := range slices.SortedFunc(maps.Keys(contents), comparePlaces) {
			body := contents[place]
			if !h.Tried[body] || stored[body] && !h.Repeats {
				found.add(Invented, "%s has %.40q at %v", name, body, place)
			}
			stored[body] = true
		}
		if !maps.Equal(contents, replicas[names[0]]) {
			found.add(Unequal, "%s has %d messages, and %s has %d", names[0], len(replicas[names[0]]), name, len(contents))
		}
	}
	return found
}

func comparePlaces(a, b Place) int {
	return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Offset, b.Offset))
}
