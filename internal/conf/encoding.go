package conf

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\uFEFF"

// decode turns a file's bytes into text. A file is UTF-8 unless its byte order mark
// says UTF-16. Bytes that are not UTF-8 pass through, because they do no harm in a
// comment; whoever uses a value asks validText.
func decode(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

// validText reports whether s is free of invalid UTF-8, and of the U+FFFD that a
// decoder leaves in place of anything that it could not read.
func validText(s string) bool { return !strings.ContainsRune(s, utf8.RuneError) }

// invalidText is why a value that fails validText is refused.
const invalidText = `the value is not valid text: save the file as UTF-8, or write each character beyond ASCII as \uXXXX`

var errBinary = errors.New("this is not text: save the file as UTF-8")

// findBinary returns the first entry with a NUL in its key, as a binary file has,
// and as UTF-16 has if it lacks a byte order mark.
func findBinary(entries []entry) (entry, bool) {
	for _, e := range entries {
		if strings.ContainsRune(e.key, 0) {
			return e, true
		}
	}
	return entry{}, false
}

// splice replaces text[from:to] in the file whose bytes are data and whose decoded
// text is text. The bytes before and after are copied, never encoded again.
func splice(data, text []byte, from, to int, replacement string) ([]byte, error) {
	encoder, mark := encoderOf(data)
	head, _, headErr := transform.Bytes(encoder, text[:from])
	old, _, oldErr := transform.Bytes(encoder, text[from:to])
	tail, _, tailErr := transform.Bytes(encoder, text[to:])
	encoded, _, err := transform.Bytes(encoder, []byte(replacement))
	if err = errors.Join(headErr, oldErr, tailErr, err); err != nil {
		return nil, err
	}
	// Half a UTF-16 unit, or a broken pair, can decode to text of another length.
	if mark+len(head)+len(old)+len(tail) != len(data) {
		return nil, errors.New("the file is not valid UTF-16: save it as UTF-8")
	}
	return slices.Concat(data[:mark+len(head)], encoded, data[len(data)-len(tail):]), nil
}

// encoderOf returns the encoder that data's byte order mark names, and the mark's length.
func encoderOf(data []byte) (transform.Transformer, int) {
	for mark, encoder := range map[string]transform.Transformer{
		"\xff\xfe":    unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder(),
		"\xfe\xff":    unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewEncoder(),
		byteOrderMark: transform.Nop,
	} {
		if bytes.HasPrefix(data, []byte(mark)) {
			return encoder, len(mark)
		}
	}
	return transform.Nop, 0
}
