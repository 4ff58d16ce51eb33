package message

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
)

// Names of the properties that servers act on.
const (
	PropKeys    = "KEYS" // separated by spaces
	PropTags    = "TAGS"
	PropUniqKey = "UNIQ_KEY" // the id that users see
	PropWait    = "WAIT"
	PropCluster = "CLUSTER"
	// Whom the broker asks about a half message.
	PropProducerGroup = "PGROUP"

	// Where a message that waits in one of the broker's topics is going.
	PropRealTopic = "REAL_TOPIC"
	PropRealQueue = "REAL_QID"
	// Where a retried message first was.
	PropRetryTopic = "RETRY_TOPIC"
	PropOriginID   = "ORIGIN_MESSAGE_ID"

	PropDelayLevel     = "DELAY"
	PropTimerDelaySec  = "TIMER_DELAY_SEC"
	PropTimerDelayMs   = "TIMER_DELAY_MS"
	PropTimerDeliverMs = "TIMER_DELIVER_MS"
	PropTransaction    = "TRAN_MSG"
	PropPopHandle      = "POP_CK"
	PropPriority       = "_SYS_MSG_PRIORITY_"
	PropLiteTopic      = "__LITE_TOPIC"
	PropMultiDispatch  = "INNER_MULTI_DISPATCH"

	// Goddard's own, which hold log offsets and so must follow a record that is moved.
	// The first names the record of which a timer message is a copy. With the second, a
	// POP checkpoint carries through the timer wheel where the log ended at its pop.
	PropCarriedFrom = "GODDARD_CARRIED_FROM"
	PropPoppedAt    = "GODDARD_POPPED_AT"
)

const (
	afterName  = 0x01
	afterValue = 0x02
)

// Properties is a message's properties as they are sent and stored: name, 0x01,
// value, 0x02. 4.x leaves the last 0x02 out.
type Properties []byte

// Next returns the first pair and the properties after it, or a nil name at the
// end. Like Java it passes over pairs without a name or a value.
func (p Properties) Next() (name, value []byte, rest Properties) {
	// Nearly every pair has its two separators and no other byte as low.
	if at := p.low(0); at > 0 && at < len(p) && p[at] == afterName {
		if end := p.low(at + 1); end > at+1 && end < len(p) && p[end] == afterValue {
			return p[:at], p[at+1 : end], p[end+1:]
		}
	}
	for len(p) > 0 {
		pair := p
		if end := bytes.IndexByte(p, afterValue); end >= 0 {
			pair, p = p[:end], p[end+1:]
		} else {
			p = nil
		}
		if at := bytes.IndexByte(pair, afterName); at > 0 && at < len(pair)-1 {
			return pair[:at], pair[at+1:], p
		}
	}
	return nil, nil, nil
}

// low finds the next byte that is no higher than the separators, or the end. For pairs
// as short as most are, it beats two calls of bytes.IndexByte.
func (p Properties) low(at int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; at+8 <= len(p); at += 8 {
		word := binary.LittleEndian.Uint64(p[at:])
		if found := (word - ones*(afterValue+1)) &^ word & highs; found != 0 {
			return at + bits.TrailingZeros64(found)/8
		}
	}
	for at < len(p) && p[at] > afterValue {
		at++
	}
	return at
}

// All yields each name and value in stored order.
func (p Properties) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for name, value, rest := p.Next(); name != nil; name, value, rest = rest.Next() {
			if !yield(name, value) {
				return
			}
		}
	}
}

// Get returns a property's value, or nil. Of two with one name the later
// counts, as in Java's map.
func (p Properties) Get(want string) []byte {
	var found []byte
	for name, value := range p.All() {
		if string(name) == want {
			found = value
		}
	}
	return found
}

// AppendProperty adds a pair to the end of p.
func AppendProperty[N, V ~string | ~[]byte](p Properties, name N, value V) Properties {
	if len(p) > 0 && p[len(p)-1] != afterValue {
		p = append(p, afterValue)
	}
	p = append(append(p, name...), afterName)
	return append(append(p, value...), afterValue)
}

// With returns a copy of p in which name has that value and no other.
func (p Properties) With(name, value string) Properties {
	return AppendProperty(p.Without(name), name, value)
}

// Without returns a copy of p that has none of the named properties.
func (p Properties) Without(names ...string) Properties {
	kept := make(Properties, 0, len(p)+64)
	for name, value := range p.All() {
		if !slices.Contains(names, string(name)) {
			kept = AppendProperty(kept, name, value)
		}
	}
	return kept
}
