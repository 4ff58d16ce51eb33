package dledger

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"github.com/goddard-mq/goddard/protocol/fastjson"
)

// PushType is what a leader asks of a follower's log.
type PushType string

// The types.
const (
	// Append adds entries. It does not name the entry before them.
	Append PushType = "APPEND"
	// Commit has no entry, and only brings the commit index.
	Commit PushType = "COMMIT"
	// Compare asks whether the follower has an entry, byte for byte.
	Compare PushType = "COMPARE"
	// Truncate makes an entry the follower's last. One that lacks it starts its log anew there.
	Truncate PushType = "TRUNCATE"
)

// A Push is a leader's request to a follower.
type Push struct {
	Head
	Type        PushType
	CommitIndex int64
	Entries     Entries
	// Batch says that the entries travel as a list. Otherwise there is at most one.
	Batch bool
}

// A PushReply has the term of its request, and the extent of the follower's log.
type PushReply struct {
	Head
	Index      *int64 `fastjson:"index,omitzero"` // of the push's first entry
	Count      int32  `fastjson:"count"`
	FirstIndex int64  `fastjson:"beginIndex"`
	LastIndex  int64  `fastjson:"endIndex"`
}

// Reply returns the answer to p of a follower whose log has an extent.
func (p *Push) Reply(code Code, log Extent) *PushReply {
	reply := &PushReply{Head: Head{Group: p.Group, Term: p.Term, Code: code}, FirstIndex: log.First, LastIndex: log.Last.Index}
	if len(p.Entries) > 0 {
		reply.Index, reply.Count = new(p.Entries.First().Index()), int32(p.Entries.Count())
	}
	return reply
}

// pushBody is a Push as it travels. Java also writes figures that follow from the entries.
type pushBody struct {
	Head
	Type        PushType    `fastjson:"type"`
	CommitIndex int64       `fastjson:"commitIndex"`
	Entry       *entryBody  `fastjson:"entry,omitzero"`
	Batch       []entryBody `fastjson:"batchEntry,omitzero"`
}

func (p *pushBody) SetDefaults() {
	p.Head.SetDefaults()
	p.Type, p.CommitIndex = Append, -1
}

type entryBody struct {
	entryFields
	Body string `fastjson:"body"` // in base64
}

// entryFields are those of an entry's header.
type entryFields struct {
	Magic    int32 `fastjson:"magic"`
	Size     int32 `fastjson:"size"`
	Index    int64 `fastjson:"index"`
	Term     int64 `fastjson:"term"`
	Pos      int64 `fastjson:"pos"`
	Channel  int32 `fastjson:"channel"`
	ChainCRC int32 `fastjson:"chainCrc"`
	BodyCRC  int32 `fastjson:"bodyCrc"`
}

// AppendTo adds the body of the push's frame to dst.
func (p *Push) AppendTo(dst []byte) []byte {
	dst = append(dst, fastjson.Marshal(&pushBody{Head: p.Head, Type: p.Type, CommitIndex: p.CommitIndex})...)
	if len(p.Entries) == 0 {
		return dst
	}
	dst = dst[:len(dst)-1] // the closing brace
	if !p.Batch {
		return append(appendEntry(append(dst, `,"entry":`...), p.Entries.First()), '}')
	}
	dst = append(dst, `,"batchEntry":[`...)
	for e := range p.Entries.All() {
		dst = append(appendEntry(dst, e), ',')
	}
	return append(dst[:len(dst)-1], "]}"...)
}

func appendEntry(dst []byte, e Entry) []byte {
	number := func(name string, value int64) { dst = strconv.AppendInt(append(dst, name...), value, 10) }
	dst = appendBase64(append(dst, `{"body":"`...), e.Body())
	number(`","bodyCrc":`, int64(e.int32At(atBodyCRC)))
	number(`,"chainCrc":`, int64(e.int32At(atChainCRC)))
	number(`,"channel":`, int64(e.int32At(atChannel)))
	number(`,"index":`, e.Index())
	number(`,"magic":`, int64(Magic))
	number(`,"pos":`, e.Pos())
	number(`,"size":`, int64(e.Size()))
	number(`,"term":`, e.Term())
	return append(dst, '}')
}

// DecodePush reads the body of a push's frame. The entries that it returns are in order, and
// as many as the type takes. They share no memory with data.
func DecodePush(data []byte) (p *Push, err error) {
	if p = scanPush(data); p == nil {
		p, err = parsePush(data)
	}
	if err == nil {
		err = p.check()
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// parsePush reads a push however it is spelt, and says what is wrong with a text.
func parsePush(data []byte) (*Push, error) {
	var body pushBody
	if err := fastjson.Unmarshal(data, &body); err != nil {
		return nil, err
	}
	p := &Push{Head: body.Head, Type: body.Type, CommitIndex: body.CommitIndex, Batch: len(body.Batch) > 0}
	if !p.Batch && body.Entry != nil {
		body.Batch = []entryBody{*body.Entry}
	}
	size := 0
	for i := range body.Batch {
		size += HeaderSize + base64.StdEncoding.DecodedLen(len(body.Batch[i].Body))
	}
	p.Entries = make(Entries, 0, size)
	for i := range body.Batch {
		var err error
		if p.Entries, err = body.Batch[i].appendTo(p.Entries); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (b *entryBody) appendTo(dst Entries) (_ Entries, err error) {
	start := len(dst)
	dst = append(dst, make([]byte, HeaderSize)...)
	if dst, err = base64.StdEncoding.AppendDecode(dst, []byte(b.Body)); err != nil {
		return nil, fmt.Errorf("the body of entry %d: %w", b.Index, err)
	}
	return dst, b.fill(Entry(dst[start:]))
}

// fill writes the header of an entry that has only its body, and checks it.
func (f *entryFields) fill(e Entry) error {
	AppendHeader(e[:0], f.Index, f.Term, f.Pos, len(e.Body()))
	set := func(at int, value int32) { binary.BigEndian.PutUint32(e[at:], uint32(value)) }
	set(0, f.Magic)
	set(atSize, f.Size)
	set(atChannel, f.Channel)
	set(atChainCRC, f.ChainCRC)
	set(atBodyCRC, f.BodyCRC)
	return CheckHeader(e)
}

func (p *Push) check() error {
	count, previous := 0, Point{}
	for e := range p.Entries.All() {
		if count > 0 {
			if err := CheckOrder(previous, e); err != nil {
				return err
			}
		}
		count, previous = count+1, e.Point()
	}
	switch {
	case p.Type != Append && p.Type != Commit && p.Type != Compare && p.Type != Truncate:
		return errors.New("the type of a push is none of APPEND, COMMIT, COMPARE and TRUNCATE")
	case p.Type == Commit && count > 0, p.Type != Commit && count == 0, p.Type != Append && count > 1:
		return fmt.Errorf("a push of type %s has %d entries", p.Type, count)
	case count > 0 && previous.Term > p.Term:
		return fmt.Errorf("a push of term %d has an entry of term %d", p.Term, previous.Term)
	}
	return nil
}
