package conf

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// blanks are the characters that java.util.Properties skips.
const blanks = " \t\f"

const byteOrderMark = "\uFEFF"

// An entry is one setting. It spans the lines first to last, counted from 1.
type entry struct {
	key, value  string
	first, last int
}

// parseJVM reads data exactly as Properties.load(InputStream) does: every byte
// is one Latin-1 character.
func parseJVM(data []byte) ([]entry, error) {
	return parseLines(splitLines(data), latin1)
}

// parseSaved reads data as its author meant it: by the JVM's grammar, but in
// UTF-8 or UTF-16 where an editor saved it so. A line that is not UTF-8, such as
// a comment in GBK, is Latin-1 as on the JVM.
func parseSaved(data []byte) ([]entry, error) {
	text, _ := fromUTF16(data)
	return parseLines(splitLines(text), func(line []byte) string {
		// Joining files leaves a mark at the start of any line.
		line = bytes.TrimPrefix(line, []byte(byteOrderMark))
		if utf8.Valid(line) {
			return string(line)
		}
		return latin1(line)
	})
}

func latin1(line []byte) string {
	var s strings.Builder
	for _, c := range line {
		s.WriteRune(rune(c))
	}
	return s.String()
}

type byteOrder interface {
	binary.ByteOrder
	binary.AppendByteOrder
}

// fromUTF16 converts UTF-16 to UTF-8, mark included, and reports its byte order.
// Anything else comes back unchanged, with a nil order.
func fromUTF16(data []byte) ([]byte, byteOrder) {
	if len(data) < 2 || len(data)%2 != 0 {
		return data, nil
	}
	var order byteOrder
	switch a, b := data[0], data[1]; {
	case a == 0xff && b == 0xfe, a != 0 && b == 0:
		order = binary.LittleEndian
	case a == 0xfe && b == 0xff, a == 0 && b != 0:
		order = binary.BigEndian
	default:
		return data, nil
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return []byte(string(utf16.Decode(units))), order
}

// toUTF16 undoes fromUTF16.
func toUTF16(text []byte, order byteOrder) []byte {
	if order == nil {
		return text
	}
	var data []byte
	for _, unit := range utf16.Encode(bytes.Runes(text)) {
		data = order.AppendUint16(data, unit)
	}
	return data
}

// splitLines cuts after each LF, CR or CRLF. The lines keep their ends.
func splitLines(data []byte) [][]byte {
	var lines [][]byte
	for len(data) > 0 {
		n := bytes.IndexAny(data, "\r\n") + 1
		if n == 0 {
			n = len(data)
		} else if bytes.HasPrefix(data[n-1:], []byte("\r\n")) {
			n++
		}
		lines, data = append(lines, data[:n]), data[n:]
	}
	return lines
}

func parseLines(lines [][]byte, decode func([]byte) string) ([]entry, error) {
	var (
		entries []entry
		joined  strings.Builder
		first   int
	)
	for i, raw := range lines {
		line := strings.TrimLeft(decode(bytes.TrimRight(raw, "\r\n")), blanks)
		if joined.Len() == 0 {
			if line == "" || line[0] == '#' || line[0] == '!' {
				continue
			}
			first = i + 1
		}
		continues := (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1
		if continues {
			line = line[:len(line)-1]
		}
		joined.WriteString(line)
		if continues && i+1 < len(lines) || joined.Len() == 0 {
			continue
		}
		key, value := splitEntry(joined.String())
		key, keyOK := unescape(key)
		value, valueOK := unescape(value)
		if !keyOK || !valueOK {
			return nil, &syntaxError{line: first}
		}
		entries = append(entries, entry{key, value, first, i + 1})
		joined.Reset()
	}
	return entries, nil
}

// A syntaxError is the one mistake that the format allows.
type syntaxError struct{ line int }

func (e *syntaxError) Error() string {
	return fmt.Sprintf(`line %d: \u must be followed by four hex digits; write a backslash as \\`, e.line)
}

// splitEntry ends the key at the first unescaped blank, '=' or ':'.
func splitEntry(line string) (key, value string) {
	for i := 0; i < len(line); i++ {
		if line[i] == '\\' {
			i++
		} else if strings.IndexByte(blanks+"=:", line[i]) >= 0 {
			value = strings.TrimLeft(line[i:], blanks)
			if value != "" && (value[0] == '=' || value[0] == ':') {
				value = strings.TrimLeft(value[1:], blanks)
			}
			return line[:i], value
		}
	}
	return line, ""
}

// unescape works in UTF-16 units, since one character may be two \u escapes.
func unescape(s string) (string, bool) {
	if !strings.Contains(s, `\`) {
		return s, true
	}
	var units []uint16
	for rest := []rune(s); len(rest) > 0; rest = rest[1:] {
		r := rest[0]
		if r == '\\' && len(rest) > 1 {
			rest = rest[1:]
			r = rest[0]
			if i := strings.IndexRune("tnrf", r); i >= 0 {
				r = rune("\t\n\r\f"[i])
			} else if r == 'u' {
				if len(rest) < 5 {
					return "", false
				}
				unit, err := strconv.ParseUint(string(rest[1:5]), 16, 16)
				if err != nil {
					return "", false
				}
				units, rest = append(units, uint16(unit)), rest[4:]
				continue
			}
		}
		units = utf16.AppendRune(units, r)
	}
	return string(utf16.Decode(units)), true
}

// escape writes a value so that it reads back the same, on one line and with no
// control characters. Only ascii output is right for the JVM, which assumes Latin-1.
func escape(value string, ascii bool) string {
	var s strings.Builder
	for i, r := range value {
		switch {
		case r == '\\', r == ' ' && i == 0:
			s.WriteByte('\\')
			s.WriteRune(r)
		case unicode.IsPrint(r) && (r < utf8.RuneSelf || !ascii):
			s.WriteRune(r)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&s, `\u%04X`, unit)
			}
		}
	}
	return s.String()
}

// ParseProperties reads the text of a properties file. A key's last line counts.
func ParseProperties(text []byte) (map[string]string, error) {
	entries, err := parseSaved(text)
	values := make(map[string]string, len(entries))
	for _, e := range entries {
		values[e.key] = e.value
	}
	return values, err
}

// Property returns the line of a properties file that sets a key.
func Property(key, value string) string { return key + "=" + escape(value, true) + "\n" }

// Overlay returns a file with the settings of another, and over them those of own that are not empty.
func Overlay(file []byte, own map[string]string) (text []byte, err error) {
	entries, err := parseSaved(file)
	for _, e := range entries {
		if own[e.key] == "" {
			text = append(text, Property(keyEscapes.Replace(escape(e.key, true)), e.value)...)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(own)) {
		if own[key] != "" {
			text = append(text, Property(key, own[key])...)
		}
	}
	return text, err
}

var keyEscapes = strings.NewReplacer("=", `\=`, ":", `\:`, " ", `\ `)
