package protocol

import (
	"encoding/base64"
	"fmt"
	"strings"
)

// A RecallHandle is what a producer needs to recall a timer message.
type RecallHandle struct {
	Topic, Broker string
	Slot          int64
	UniqKey       string
}

// AppendTo adds the handle's text to dst. Its time is one past the slot's, which
// rounds to that slot again.
func (h RecallHandle) AppendTo(dst []byte) []byte {
	return base64.URLEncoding.AppendEncode(dst, fmt.Appendf(nil, "v1 %s %s %d %s", h.Topic, h.Broker, h.Slot+1, h.UniqKey))
}

// ParseRecallHandle reads a handle, with or without its padding.
func ParseRecallHandle(text string) (RecallHandle, error) {
	encoding := base64.URLEncoding
	if !strings.HasSuffix(text, "=") {
		encoding = base64.RawURLEncoding
	}
	plain, err := encoding.DecodeString(text)
	words := strings.SplitN(string(plain), " ", 6)
	// The key becomes a property, so it must not hold their separators.
	if err == nil && len(words) >= 5 && words[0] == "v1" && words[4] != "" && !strings.ContainsAny(words[4], "\x01\x02") {
		if at, ok := ParseInt([]byte(words[3])); ok && at > 0 {
			return RecallHandle{Topic: words[1], Broker: words[2], Slot: at - 1, UniqKey: words[4]}, nil
		}
	}
	return RecallHandle{}, Errorf(IllegalOperation, "the recall handle is not one that a broker gave")
}
