package sdkload

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/protocol/messaging"
)

// Places in HPACK's static table, after which the dynamic table begins.
const (
	staticAuthority   = 1
	staticPost        = 3
	staticPath        = 4
	staticHTTP        = 6
	staticHTTPS       = 7
	staticContentType = 31
	staticUserAgent   = 58
	staticEntries     = 61

	defaultTableSize = 4096
	entryOverhead    = 32
)

// A header is one field of every call's metadata.
type header struct {
	name   string
	static int // the name's place in the static table, or 0
	value  []byte
	entry  int  // the number of its latest entry in the dynamic table, from 1
	stale  bool // that entry has another value
}

// metadata encodes the headers of a client's calls as the Java SDK does. It uses no Huffman
// codes, and it adds every new value to the dynamic table, even a request's id and timeout.
// Those push the other fields out in time, which are then sent again. Package hpack's encoder
// would give the server other work than that.
type metadata struct {
	authority, date, requestID, timeout *header
	rest                                []*header // all that follow the scheme, in their order
	paths                               map[string]*header
	scheme                              int
	second                              int64 // of the date

	sizes          []int // of the dynamic table's entries, oldest first
	added          int   // entries ever
	size, capacity int
	resized        bool // the server has not been told of the capacity
}

func newMetadata(clientID string, secure bool) *metadata {
	fixed := func(name, value string, static int) *header {
		return &header{name: name, static: static, value: []byte(value)}
	}
	m := &metadata{
		authority: fixed(":authority", "IPAuthority", staticAuthority),
		date:      &header{name: messaging.DateTimeKey},
		requestID: &header{name: "x-mq-request-id"},
		timeout:   &header{name: "grpc-timeout"},
		paths:     map[string]*header{},
		scheme:    staticHTTP,
		capacity:  defaultTableSize,
	}
	if secure {
		m.scheme = staticHTTPS
	}
	m.rest = []*header{
		fixed("content-type", "application/grpc", staticContentType),
		fixed("te", "trailers", 0),
		fixed("user-agent", "grpc-java-netty/1.50.0", staticUserAgent),
		fixed(messaging.LanguageKey, "JAVA", 0),
		fixed("x-mq-protocol", "v2", 0),
		fixed("x-mq-client-version", sdkVersion, 0),
		m.date,
		m.requestID,
		fixed(messaging.ClientIDKey, clientID, 0),
		fixed("x-mq-namespace", "", 0),
		fixed("grpc-accept-encoding", "gzip", 0),
		m.timeout,
	}
	return m
}

// resize follows the server's SETTINGS_HEADER_TABLE_SIZE.
func (m *metadata) resize(capacity int) {
	m.capacity = capacity
	m.resized = true
	m.evict()
}

func (m *metadata) evict() {
	for m.size > m.capacity {
		m.size -= m.sizes[0]
		m.sizes = m.sizes[1:]
	}
}

// appendBlock appends the header block of a call.
func (m *metadata) appendBlock(b []byte, method string, now time.Time, timeout time.Duration) []byte {
	path := m.paths[method]
	if path == nil {
		path = &header{name: ":path", static: staticPath, value: []byte(messaging.Path(method))}
		m.paths[method] = path
	}
	if now.Unix() != m.second {
		m.second = now.Unix()
		m.date.set(now.UTC().AppendFormat(m.date.value[:0], "20060102T150405Z"))
	}
	m.requestID.set(appendUUID(m.requestID.value[:0]))
	m.timeout.set(appendTimeout(m.timeout.value[:0], timeout))

	if m.resized {
		b = appendInteger(b, 0x20, 5, m.capacity)
		m.resized = false
	}
	b = m.appendHeader(b, m.authority)
	b = m.appendHeader(b, path)
	b = appendInteger(b, 0x80, 7, staticPost)
	b = appendInteger(b, 0x80, 7, m.scheme)
	for _, h := range m.rest {
		b = m.appendHeader(b, h)
	}
	return b
}

func (h *header) set(value []byte) { h.value, h.stale = value, true }

func (m *metadata) appendHeader(b []byte, h *header) []byte {
	name := h.static
	if age := m.added - h.entry; h.entry > 0 && age < len(m.sizes) {
		place := staticEntries + 1 + age
		if !h.stale {
			return appendInteger(b, 0x80, 7, place)
		}
		if name == 0 {
			name = place
		}
	}
	b = appendInteger(b, 0x40, 6, name)
	if name == 0 {
		b = append(appendInteger(b, 0, 7, len(h.name)), h.name...)
	}
	b = append(appendInteger(b, 0, 7, len(h.value)), h.value...)

	size := len(h.name) + len(h.value) + entryOverhead
	m.sizes = append(m.sizes, size)
	m.size += size
	m.added++
	m.evict()
	h.entry, h.stale = m.added, false
	return b
}

// appendInteger appends HPACK's integer with a prefix of so many bits, under the given flags.
func appendInteger(b []byte, flags byte, bits, n int) []byte {
	most := 1<<bits - 1
	if n < most {
		return append(b, flags|byte(n))
	}
	return binary.AppendUvarint(append(b, flags|byte(most)), uint64(n-most))
}

func appendUUID(b []byte) []byte {
	var id [16]byte
	binary.LittleEndian.PutUint64(id[:], rand.Uint64())
	binary.LittleEndian.PutUint64(id[8:], rand.Uint64())
	for _, part := range [...][]byte{id[:4], id[4:6], id[6:8], id[8:10]} {
		b = append(hex.AppendEncode(b, part), '-')
	}
	return hex.AppendEncode(b, id[10:])
}

// appendTimeout appends what is left of a timeout when a call has been made, in eight digits at most.
func appendTimeout(b []byte, timeout time.Duration) []byte {
	timeout -= rand.N(time.Millisecond)
	if timeout < 100*time.Second {
		return append(strconv.AppendInt(b, timeout.Microseconds(), 10), 'u')
	}
	return append(strconv.AppendInt(b, int64(timeout.Minutes()), 10), 'M')
}
