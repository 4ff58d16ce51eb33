package message

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrBatch is wrapped by every error of NextItem.
var ErrBatch = errors.New("malformed batch")

// An item is a size, two unused words, a flag, a body and properties.
const (
	itemAtFlag   = 12
	itemAtBody   = 20
	itemOverhead = itemAtBody + 2
)

// Item is one message in the body of a batch send.
type Item struct {
	Flag       int32
	Body       []byte
	Properties Properties
}

// AppendTo encodes the item at the end of dst.
func (it Item) AppendTo(dst []byte) []byte {
	be := binary.BigEndian
	dst = be.AppendUint32(dst, uint32(itemOverhead+len(it.Body)+len(it.Properties)))
	dst = be.AppendUint64(dst, 0)
	dst = be.AppendUint32(dst, uint32(it.Flag))
	dst = append(be.AppendUint32(dst, uint32(len(it.Body))), it.Body...)
	return append(be.AppendUint16(dst, uint16(len(it.Properties))), it.Properties...)
}

// NextItem reads the item at the start of a batch and returns what follows it.
// The item points into b. As in Java, the item's own size word is not used.
func NextItem(b []byte) (Item, []byte, error) {
	if len(b) < itemOverhead {
		return Item{}, nil, fmt.Errorf("%w: %d bytes are too few for a message", ErrBatch, len(b))
	}
	be := binary.BigEndian
	body := int(int32(be.Uint32(b[itemAtBody-4:])))
	if body < 0 || body > len(b)-itemOverhead {
		return Item{}, nil, fmt.Errorf("%w: a body of %d bytes, with %d left", ErrBatch, body, len(b)-itemOverhead)
	}
	rest := b[itemOverhead+body:]
	properties := int(int16(be.Uint16(b[itemAtBody+body:])))
	if properties < 0 || properties > len(rest) {
		return Item{}, nil, fmt.Errorf("%w: properties of %d bytes, with %d left", ErrBatch, properties, len(rest))
	}
	return Item{
		Flag:       int32(be.Uint32(b[itemAtFlag:])),
		Body:       b[itemAtBody : itemAtBody+body],
		Properties: rest[:properties:properties],
	}, rest[properties:], nil
}
