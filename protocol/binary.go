package protocol

import (
	"encoding/binary"
	"errors"
)

// The binary header: code (2 bytes), language (1), version (2), opaque (4),
// flag (4), the remark, then the size of the fields and each key and value.
// A key has a 2-byte length and other strings a 4-byte one. Codes above 32767,
// which POP uses, do not fit, and Java cuts them as we do.
const binaryFixedSize = 13

var errBinaryLength = errors.New("a length runs past the header's end")

func (f *Frame) decodeBinary(h []byte) error {
	if len(h) < binaryFixedSize {
		return errBinaryLength
	}
	be := binary.BigEndian
	f.Code = Code(int16(be.Uint16(h)))
	f.Language = Language(h[2])
	f.Version = Version(int16(be.Uint16(h[3:])))
	f.Opaque = int32(be.Uint32(h[5:]))
	f.Flag = int32(be.Uint32(h[9:]))

	remark, rest, ok := cutLong(h[binaryFixedSize:])
	fields, _, ok2 := cutLong(rest)
	if !ok || !ok2 {
		return errBinaryLength
	}
	if len(remark) > 0 {
		f.Remark = remark
	}
	if len(fields) > 0 {
		f.startFields()
	}
	for len(fields) > 0 {
		var field Field
		field.Key, fields, ok = cutShort(fields)
		field.Value, fields, ok2 = cutLong(fields)
		if !ok || !ok2 {
			return errBinaryLength
		}
		if len(f.Fields) == MaxFields {
			return errTooManyFields
		}
		f.Fields = append(f.Fields, field)
	}
	return nil
}

func cutShort(b []byte) (text, rest []byte, ok bool) {
	if len(b) < 2 {
		return nil, nil, false
	}
	return cut(b[2:], int(int16(binary.BigEndian.Uint16(b))))
}

func cutLong(b []byte) (text, rest []byte, ok bool) {
	if len(b) < 4 {
		return nil, nil, false
	}
	return cut(b[4:], int(int32(binary.BigEndian.Uint32(b))))
}

func cut(b []byte, n int) (text, rest []byte, ok bool) {
	if n < 0 || n > len(b) {
		return nil, nil, false
	}
	return b[:n:n], b[n:], true
}

func (f *Frame) appendBinary(dst []byte) []byte {
	be := binary.BigEndian
	dst = be.AppendUint16(dst, uint16(f.Code))
	dst = append(dst, byte(f.Language))
	dst = be.AppendUint16(dst, uint16(f.Version))
	dst = be.AppendUint32(dst, uint32(f.Opaque))
	dst = be.AppendUint32(dst, uint32(f.Flag))
	dst = append(be.AppendUint32(dst, uint32(len(f.Remark))), f.Remark...)
	dst = be.AppendUint32(dst, 0)
	start := len(dst)
	for _, field := range f.Fields {
		dst = append(be.AppendUint16(dst, uint16(len(field.Key))), field.Key...)
		dst = append(be.AppendUint32(dst, uint32(len(field.Value))), field.Value...)
	}
	be.PutUint32(dst[start-4:], uint32(len(dst)-start))
	return dst
}
