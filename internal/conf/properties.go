package conf

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// blanks are the characters that java.util.Properties skips.
const blanks = " \t\f"

// An entry is one setting. It spans the lines first to last, counted from 1.
type entry struct {
	key, value  string
	first, last int
}

// parseJVM reads data exactly as Properties.load(InputStream) does: every byte
// is one Latin-1 character.
func parseJVM(data []byte) ([]entry, error) {
	text, err := charmap.ISO8859_1.NewDecoder().Bytes(data)
	if err != nil {
		return nil, err
	}
	return parseText(text)
}

// parse reads data as its author meant it: by the JVM's grammar, but in the encoding
// that an editor saved it in. See decode.
func parse(data []byte) ([]entry, error) {
	text, err := decode(data)
	if err != nil {
		return nil, err
	}
	return parseText(text)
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

func parseText(text []byte) ([]entry, error) {
	var (
		lines   = splitLines(text)
		entries []entry
		joined  strings.Builder
		first   int
	)
	for i, raw := range lines {
		// Joining files leaves a byte order mark at the start of any line.
		line := strings.TrimPrefix(string(raw), byteOrderMark)
		line = strings.TrimLeft(strings.TrimRight(line, "\r\n"), blanks)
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
	entries, err := parse(text)
	values := make(map[string]string, len(entries))
	for _, e := range entries {
		values[e.key] = e.value
	}
	return values, err
}

// Property returns the line of a properties file that sets a key.
func Property(key, value string) string { return key + "=" + escape(value, true) + "\n" }

// Overlay returns a file with the settings of another, and over them those of own that are not empty.
func Overlay(file []byte, own map[string]string) ([]byte, error) {
	entries, err := parse(file)
	if err != nil {
		return nil, err
	}
	if e, found := findBinary(entries); found {
		return nil, fmt.Errorf("line %d: %w", e.first, errBinary)
	}
	var text []byte
	servers := allServers()
	for _, e := range entries {
		if own[e.key] != "" {
			continue
		}
		// The server would refuse such a value too, but by its line in the copy.
		for _, s := range servers {
			if k := s.keys.find(e.key); k != nil && k.typed() && !validText(k.clean(e.value)) {
				return nil, fmt.Errorf("line %d: %s: %s", e.first, k.name, invalidText)
			}
		}
		text = append(text, Property(keyEscapes.Replace(escape(e.key, true)), e.value)...)
	}
	for _, key := range slices.Sorted(maps.Keys(own)) {
		if own[key] != "" {
			text = append(text, Property(key, own[key])...)
		}
	}
	return text, nil
}

var keyEscapes = strings.NewReplacer("=", `\=`, ":", `\:`, " ", `\ `)
