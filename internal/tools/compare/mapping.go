package compare

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strconv"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// memory is how many pairs of each kind, and how many exchanges, a comparer is
// sure to remember. It keeps twice as many at most.
const memory = 1 << 18

// A Kind is a sort of value whose pairs a comparer learns.
type Kind string

// The kinds that a later request may take from an earlier reply.
const (
	// LogOffset is a position in the commit log, in decimal.
	LogOffset Kind = "log offset"
	// UniqueKey is the UNIQ_KEY of a message.
	UniqueKey Kind = "unique key"
)

type pair struct{ want, got string }

// Declare says that an address, a port or a directory of the reference
// corresponds to one of the server on trial. These are never learned, since a
// wrong one looks like a right one. Declare both ends of every connection.
func (c *Comparer) Declare(want, got string) { c.declared[pair{want, got}] = true }

// Lookup returns what the server on trial has for a value of the reference.
func (c *Comparer) Lookup(kind Kind, want string) (got string, ok bool) {
	return c.mapping(string(kind)).lookup(0, want)
}

func (c *Comparer) mapping(name string) *mapping {
	if c.learned[name] == nil {
		c.learned[name] = new(mapping)
	}
	return c.learned[name]
}

// A mapping is one to one. It forgets a generation at a time.
type mapping struct{ young, old [2]map[string]string }

func (m *mapping) lookup(side int, value string) (string, bool) {
	if other, ok := m.young[side][value]; ok {
		return other, true
	}
	other, ok := m.old[side][value]
	return other, ok
}

func (m *mapping) bind(want, got string) error {
	if earlier, ok := m.lookup(0, want); ok && earlier != got {
		return fmt.Errorf("%s stood for %s before", printable(earlier), printable(want))
	}
	if earlier, ok := m.lookup(1, got); ok && earlier != want {
		return fmt.Errorf("%s stood for %s before", printable(got), printable(earlier))
	}
	m.put(want, got)
	return nil
}

func (m *mapping) put(want, got string) {
	m.set(0, want, got)
	m.set(1, got, want)
}

func (m *mapping) set(side int, value, other string) {
	if m.young[side] == nil || len(m.young[side]) >= memory {
		m.old[side], m.young[side] = m.young[side], map[string]string{}
	}
	m.young[side][value] = other
}

// learnRequest pins the unique keys that a client chose, so that a server
// which replaces one is not taken to have made its own.
func (c *Comparer) learnRequest(request *protocol.Frame) {
	pin := func(properties message.Properties) {
		if key := string(properties.Get(message.PropUniqKey)); key != "" {
			// A clash would mean that the client chose a key that a server had made.
			_ = c.mapping(string(UniqueKey)).bind(key, key)
		}
	}
	if !slices.Contains(sends, request.Code) {
		return
	}
	pin(message.Properties(cmp.Or(request.Fields.Get("i"), request.Fields.Get("properties"))))
	for rest := request.Body; len(rest) > 0; {
		item, after, err := message.NextItem(rest)
		if err != nil {
			return // It is no batch.
		}
		pin(item.Properties)
		rest = after
	}
}

// Rewrite returns the request for the server on trial that means what request
// meant to the reference. It replaces log offsets, unique keys and times that
// came from earlier replies, and shares the body with request.
func (c *Comparer) Rewrite(request *protocol.Frame) *protocol.Frame {
	out := *request
	out.Fields = request.Fields.Clone()
	replace := func(key string, kind Kind) {
		if got, ok := c.Lookup(kind, out.Fields.Get(key)); ok {
			out.Fields = out.Fields.With(key, got)
		}
	}
	shift := func(key string) {
		if want, ok := protocol.ParseInt([]byte(out.Fields.Get(key))); ok {
			out.Fields = out.Fields.With(key, strconv.FormatInt(c.Time(want), 10))
		}
	}
	switch request.Code {
	case protocol.ViewMessageByID, protocol.ConsumerSendMsgBack:
		replace("offset", LogOffset)
	case protocol.ConsumeMessageDirectly:
		c.rewriteMessageID(&out)
	case protocol.RecallMessage:
		replace("recallHandle", RecallHandle)
	case protocol.EndTransaction:
		replace("commitLogOffset", LogOffset)
	case protocol.SearchOffsetByTimestamp:
		shift("timestamp")
	case protocol.QueryMessage:
		replace("key", UniqueKey)
		shift("beginTimestamp")
		shift("endTimestamp")
	}
	c.rewritePop(&out)
	c.rewriteHalf(&out)
	return &out
}

// Time returns the time on the server on trial that lies as far from the
// nearest stored message as want did on the reference. Both are in
// milliseconds. What is no real time, such as 0 or the largest number, is kept.
func (c *Comparer) Time(want int64) int64 {
	stored := c.clock.stored
	if len(stored) == 0 || want < earliestTime || want > latestTime {
		return want
	}
	i := sort.Search(len(stored), func(i int) bool { return stored[i][0] >= want })
	if i == len(stored) || (i > 0 && want-stored[i-1][0] < stored[i][0]-want) {
		i--
	}
	return want + stored[i][1] - stored[i][0]
}

// Milliseconds outside these years, 2001 and 2286, are not read from a clock.
const earliestTime, latestTime = 1e12, 1e13

// A timeline places a time that a server gave among the exchanges on its side.
type timeline struct {
	skew  int64
	spans [][2]span
	// stored pairs the store times of messages, in the order of the reference's.
	stored [][2]int64
}

// A span is the time of an exchange. Since exchanges may overlap, ended is the
// latest end so far, which keeps both fields sorted.
type span struct{ began, ended int64 }

func (t *timeline) add(want, got Half) {
	var next [2]span
	for side, half := range []Half{want, got} {
		next[side] = span{half.Began.UnixMilli() - t.skew, half.Ended.UnixMilli() + t.skew}
		if len(t.spans) > 0 {
			last := t.spans[len(t.spans)-1][side]
			next[side] = span{max(next[side].began, last.began), max(next[side].ended, last.ended)}
		}
	}
	t.spans = append(forget(t.spans), next)
}

func forget[T any](list []T) []T {
	if len(list) >= 2*memory {
		return slices.Delete(list, 0, memory)
	}
	return list
}

// place returns the first and last exchange that may have caused something at a
// time. What happened between two belongs to the earlier, and -1 is before all.
func (t *timeline) place(side int, at int64) (first, last int) {
	last = sort.Search(len(t.spans), func(i int) bool { return t.spans[i][side].began > at }) - 1
	first = sort.Search(len(t.spans), func(i int) bool { return t.spans[i][side].ended >= at })
	return min(first, last), last
}

// future reports whether a time is after the latest exchange.
func (t *timeline) future(side int, at int64) bool {
	return len(t.spans) > 0 && at > t.spans[len(t.spans)-1][side].ended
}

func (t *timeline) store(want, got int64) {
	t.stored = forget(t.stored)
	i, found := slices.BinarySearchFunc(t.stored, want, func(p [2]int64, at int64) int { return cmp.Compare(p[0], at) })
	if !found {
		t.stored = slices.Insert(t.stored, i, [2]int64{want, got})
	}
}
