package display

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// Masked stands in the place of a secret.
const Masked = "***"

// secretEndings are how the names of secrets end, in lower case and without
// punctuation. An access key is a user's name, and no secret.
var secretEndings = [...]string{
	"signature", "secret", "secretkey", "secretaccesskey", "password", "passwd", "pwd", "passphrase", "token",
	"credential", "credentials", "privatekey", "apikey", "authorization", "authenticationuser",
}

// lastLetters has, for the last letter of each ending, a bit for the letter before it.
var lastLetters = func() (table [32]uint32) {
	for _, ending := range secretEndings {
		table[ending[len(ending)-1]&31] |= 1 << (ending[len(ending)-2] & 31)
	}
	return table
}()

// mayEndSecret rules most names out by their last two bytes.
func mayEndSecret[T ~string | ~[]byte](name T) bool {
	if len(name) < 2 {
		return false
	}
	last, before := name[len(name)-1], name[len(name)-2]
	return (last|0x20)-'a' >= 26 || (before|0x20)-'a' >= 26 || lastLetters[last&31]>>(before&31)&1 != 0
}

// Secret reports whether a field, property, member or setting of that name holds a secret.
func Secret[T ~string | ~[]byte](name T) bool {
	return mayEndSecret(name) && endsAsSecret(name)
}

func endsAsSecret[T ~string | ~[]byte](name T) bool {
	var tail [24]byte
	at := len(tail)
	for i := len(name) - 1; i >= 0 && at > 0; i-- {
		if c := name[i] | 0x20; c >= 'a' && c <= 'z' {
			at--
			tail[at] = c
		} else if name[i] != '_' && name[i] != '-' && name[i] != '.' {
			break
		}
	}
	for _, ending := range &secretEndings {
		if n := len(tail) - len(ending); n >= at && tail[len(tail)-1] == ending[len(ending)-1] && string(tail[n:]) == ending {
			return true
		}
	}
	return false
}

// Mask returns text without the values of secrets that are written in it as
// JSON, as settings or as a message's properties. It needs no well-formed text,
// so it also serves for a body that is cut short. It does not change text.
func Mask(text []byte) []byte {
	var masked []byte
	done := 0
	for at := nextSeparator(text, 0); at < len(text); at = nextSeparator(text, at+1) {
		end := at
		for end > 0 && followsName(text[end-1]) {
			end--
		}
		if !mayEndSecret(text[:end]) || !endsAsSecret(text[:end]) {
			continue
		}
		start, stop := valueAt(text, at+1)
		masked = append(append(masked, text[done:start]...), Masked...)
		done, at = stop, stop-1
	}
	if masked == nil {
		return text
	}
	return append(masked, text[done:]...)
}

// nextSeparator returns the first place from at on where a name may end, or else the length of text.
func nextSeparator(text []byte, at int) int {
	for ; at <= len(text)-wordSize; at += wordSize {
		word := binary.LittleEndian.Uint64(text[at : at+wordSize])
		// Subtracting 1 sets the high bit of a byte that was 0. The borrow can only mark later bytes.
		colon, equals, mark := word^':'*eachByte, word^'='*eachByte, word^eachByte
		if found := ((colon - eachByte) | (equals - eachByte) | (mark - eachByte)) &^ word & highBits; found != 0 {
			return at + bits.TrailingZeros64(found)>>3
		}
	}
	for at < len(text) && text[at] != ':' && text[at] != '=' && text[at] != 1 {
		at++
	}
	return at
}

// followsName reports whether c may stand between a name and its separator.
func followsName(c byte) bool { return c == '"' || c == '\'' || c == '\\' || c == ' ' || c == '\t' }

// valueAt returns the extent of a quoted value's content, or else the rest of the line.
func valueAt(text []byte, at int) (start, stop int) {
	property := text[at-1] == 1
	for at < len(text) && (text[at] == ' ' || text[at] == '\t') {
		at++
	}
	var quote []byte // with its backslashes, in JSON that is itself inside a string
	if open := bytes.TrimLeft(text[at:], `\`); !property && len(open) > 0 && (open[0] == '"' || open[0] == '\'') {
		quote = text[at : len(text)-len(open)+1]
	}
	start = at + len(quote)
	for stop = start; stop < len(text); stop++ {
		switch c := text[stop]; {
		case quote != nil && bytes.HasPrefix(text[stop:], quote), quote == nil && (c == 2 || c == '\n' && !property):
			return start, stop
		case c == '\\' && !property:
			// An escape has twice the backslashes of the quote, less one.
			run := len(text[stop:]) - len(bytes.TrimLeft(text[stop:], `\`))
			if end := stop + run - len(quote) + 1; quote != nil && run%(2*len(quote)) == len(quote)-1 && bytes.HasPrefix(text[end:], quote) {
				return start, end
			}
			stop += run
		}
	}
	return start, len(text)
}
