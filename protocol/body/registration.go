package body

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
)

// Registration is the body of REGISTER_BROKER.
type Registration struct {
	Table         TopicAndMappingTable `fastjson:"topicConfigSerializeWrapper"`
	FilterServers []string             `fastjson:"filterServerList"`
}

// Form is an encoding of a Registration.
//
// A compressed form is one zlib stream: the data version as JSON, a count and that
// many topics as words separated by spaces, the filter servers as JSON, and in 5.x a
// count and that many mappings as JSON. Every item follows its length. It drops each
// topic's SysFlag and Order.
type Form uint8

const (
	// Plain is JSON, which every name server reads.
	Plain Form = iota
	// Compressed is what name servers of both versions read. Neither Java writes
	// it: it has the topics of Compressed4 and the mappings of Compressed5.
	Compressed
	// Compressed4 is what 4.x writes. It has no mappings.
	Compressed4
	// Compressed5 is what 5.x writes. A topic ends in its attributes, which makes
	// a 4.x name server lose it.
	Compressed5
)

// Limits on a compressed registration, whose frame says little about its size.
const (
	maxInflated = 64 << 20
	maxItem     = 1 << 20
	maxCount    = 500_000
)

// Encode returns the body, and the bodyCrc32 that its header carries.
func (r *Registration) Encode(form Form) (data []byte, crc int32) {
	if form == Plain {
		data = fastjson.Marshal(r)
		return data, message.CRC(data)
	}
	var out bytes.Buffer // which never fails a write
	w := zlib.NewWriter(&out)
	_, _ = w.Write(r.pack(form))
	_ = w.Close()
	return out.Bytes(), message.CRC(out.Bytes())
}

func (r *Registration) pack(form Form) []byte {
	var b []byte
	count := func(n int) { b = binary.BigEndian.AppendUint32(b, uint32(n)) }
	item := func(text []byte) { count(len(text)); b = append(b, text...) }

	item(fastjson.Marshal(r.Table.DataVersion))
	count(len(r.Table.Topics))
	for _, name := range slices.Sorted(maps.Keys(r.Table.Topics)) {
		t := r.Table.Topics[name]
		text := fmt.Appendf(nil, "%s %d %d %d %s", name, t.ReadQueues, t.WriteQueues, t.Perm, cmp.Or(t.FilterType, SingleTag))
		if form == Compressed5 {
			text = append(append(text, ' '), fastjson.Marshal(t.Attributes)...)
		}
		item(text)
	}
	item(fastjson.Marshal(r.FilterServers))
	if form != Compressed4 {
		count(len(r.Table.Mappings))
		for _, topic := range slices.Sorted(maps.Keys(r.Table.Mappings)) {
			item(fastjson.Marshal(r.Table.Mappings[topic]))
		}
	}
	return b
}

// ErrCRC means that a registration's body does not match its header.
var ErrCRC = errors.New("wrong bodyCrc32")

// DecodeRegistration reads any form of the body that a broker of that version sent.
// crc is the header's bodyCrc32, where 0 asks for no check. The header's
// "compressed" is not needed, nor to be trusted: 5.x sends false when it compresses.
func DecodeRegistration(data []byte, crc int32, version protocol.Version) (*Registration, error) {
	if sum := message.CRC(data); crc != 0 && crc != sum {
		return nil, fmt.Errorf("%w: it is %d, but the body's CRC is %d", ErrCRC, crc, sum)
	}
	const zlibMagic = 0x78
	r := new(Registration)
	var err error
	switch {
	case len(data) == 0:
	case data[0] == zlibMagic:
		if err = r.unpack(data); err != nil {
			err = fmt.Errorf("compressed registration: %w", err)
		}
	case version < protocol.V3_0_11:
		err = fastjson.Unmarshal(data, &r.Table)
	default:
		err = fastjson.Unmarshal(data, r)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Registration) unpack(data []byte) error {
	stream, err := zlib.NewReader(bytes.NewReader(data))
	if err != nil {
		return err
	}
	u := unpacker{in: bufio.NewReader(stream)}
	u.json("data version", &r.Table.DataVersion)
	r.Table.Topics = map[string]TopicConfig{}
	for n := u.number("count of topics", maxCount); n > 0 && u.err == nil; n-- {
		t := u.topic()
		r.Table.Topics[t.Name] = t
	}
	u.json("filter servers", &r.FilterServers)
	if u.more() {
		r.Table.Mappings = map[string]Mapping{}
		for n := u.number("count of mappings", maxCount); n > 0 && u.err == nil; n-- {
			var m Mapping
			u.json("mapping", &m)
			r.Table.Mappings[m.Topic] = m
		}
	}
	// A later release may add a section. Reading to the end checks zlib's sum.
	for u.more() {
		u.read("end", u.in.Buffered())
	}
	return u.err
}

// unpacker reads the items of a compressed form, and remembers its first error.
type unpacker struct {
	in    *bufio.Reader
	buf   []byte
	total int
	err   error
}

func (u *unpacker) fail(what string, err error) {
	if u.err == nil && err != nil {
		u.err = fmt.Errorf("%s: %w", what, err)
	}
}

func (u *unpacker) more() bool {
	_, err := u.in.Peek(1)
	if !errors.Is(err, io.EOF) {
		u.fail("end", err)
	}
	return err == nil && u.err == nil
}

// read returns n bytes that last until the next call.
func (u *unpacker) read(what string, n int) []byte {
	if u.total += n; u.total > maxInflated {
		u.fail(what, fmt.Errorf("the body inflates to more than %d bytes", maxInflated))
	}
	u.buf = slices.Grow(u.buf[:0], n)[:n]
	if u.err == nil {
		_, err := io.ReadFull(u.in, u.buf)
		u.fail(what, err)
	}
	return u.buf
}

func (u *unpacker) number(what string, limit uint32) int {
	n := binary.BigEndian.Uint32(u.read(what, 4))
	if n > limit {
		u.fail(what, fmt.Errorf("%d is outside 0 to %d", int32(n), limit))
	}
	if u.err != nil {
		return 0
	}
	return int(n)
}

func (u *unpacker) item(what string) []byte {
	return u.read(what, u.number("length of "+what, maxItem))
}

func (u *unpacker) json(what string, v any) { u.fail(what, fastjson.Unmarshal(u.item(what), v)) }

func (u *unpacker) topic() TopicConfig {
	text := string(u.item("topic"))
	words := strings.SplitN(text, " ", 6)
	if len(words) < 5 {
		u.fail("topic", fmt.Errorf("%.80q has fewer than five words", text))
		return TopicConfig{}
	}
	number := func(i int, field string) int32 {
		n, err := strconv.ParseInt(words[i], 10, 32)
		if err != nil {
			u.fail("topic", fmt.Errorf("%s of %.80q is %.40q, not a whole number", field, words[0], words[i]))
		}
		return int32(n)
	}
	t := TopicConfig{
		Name:        strings.Clone(words[0]),
		ReadQueues:  number(1, "readQueueNums"),
		WriteQueues: number(2, "writeQueueNums"),
		Perm:        Perm(number(3, "perm")),
		FilterType:  FilterType(words[4]),
	}
	if t.FilterType != SingleTag && t.FilterType != MultiTag {
		u.fail("topic", fmt.Errorf("topicFilterType of %.80q is %.40q", t.Name, words[4]))
	}
	if len(words) == 6 && words[5] != "" && words[5] != "{}" {
		u.fail("a topic's attributes", fastjson.Unmarshal([]byte(words[5]), &t.Attributes))
	}
	return t
}
