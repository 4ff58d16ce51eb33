package load

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	// itemOverhead is a little over what a batch adds to each body.
	itemOverhead = 128
	maxBody      = protocol.MaxFrame - 4096
	maxQueues    = 1 << 22

	// A message's serial is its sender's index, then its number at that sender.
	numberBits  = 48
	maxSenders  = 1 << (64 - numberBits)
	maxMessages = 1 << (numberBits - 1)

	// Opaques start here so that all have ten digits, and can be patched into JSON.
	firstOpaque = 1_000_000_000
	// bornBlank has as many digits as any time in milliseconds until the year 2286.
	bornBlank = "9999999999999"
	// serialBlank stands for a serial in hexadecimal. Bodies hold no spaces.
	serialBlank = "[ serial blank ]"

	group         = "goddard-bench"
	templateTopic = "TBW102"
)

// frames are the send requests for one broker, encoded once. They hold what the
// Java producer's do, in its order. Only it would compress a body over 4 KiB.
type frames struct {
	binary bool
	heads  [][queueDigits]template // for each topic, and each length of a queue's number
	body   template
}

// A template is a piece of a frame, and where its blanks are.
type template struct {
	bytes               []byte
	opaque, born, queue int
	serials             []blank
}

type blank struct{ at, item int }

func (r *run) newFrames(brokerName string) *frames {
	properties := message.AppendProperty(nil, message.PropKeys, "key-"+serialBlank)
	properties = message.AppendProperty(properties, message.PropUniqKey, r.keyPrefix()+serialBlank)
	properties = message.AppendProperty(properties, message.PropWait, "true")
	properties = message.AppendProperty(properties, message.PropTags, "TagA")

	f := &frames{binary: r.Codec == protocol.Binary}
	code, body := protocol.SendMessageV2, bytes.Clone(r.body)
	if len(body) >= len(serialBlank) {
		copy(body, serialBlank)
	}
	if r.Batch > 1 {
		item := message.Item{Body: body, Properties: properties}.AppendTo(nil)
		code, body = protocol.SendBatchMessage, bytes.Repeat(item, r.Batch)
		properties = message.AppendProperty(nil, message.PropWait, "true")
	}
	f.body = template{bytes: body, serials: findBlanks(body, len(body)/r.Batch)}

	f.heads = make([][queueDigits]template, len(r.topics))
	for t, topic := range r.topics {
		for digits := range queueDigits {
			var fields protocol.Fields
			for i, value := range []string{
				group, topic, templateTopic, "4", strings.Repeat("0", digits+1), "0", bornBlank, "0", string(properties), "0", "false", "",
				strconv.FormatBool(r.Batch > 1), brokerName,
			} {
				if value != "" {
					fields = fields.With(string(rune('a'+i)), value)
				}
			}
			request := protocol.NewRequest(code, fields, body)
			request.Codec, request.Language, request.Opaque = r.Codec, protocol.Java, firstOpaque
			f.heads[t][digits] = f.newHead(request.AppendHead(nil))
		}
	}
	return f
}

func (f *frames) newHead(head []byte) template {
	t := template{bytes: head, serials: findBlanks(head, len(head))}
	// The field's own framing is part of the search, since a topic may be all nines.
	if f.binary {
		t.opaque, t.born = protocol.PrefixSize+5, after(head, "\x00\x01g\x00\x00\x00\x0d")
		t.queue = after(head, "\x00\x01e\x00\x00\x00") + 1
	} else {
		t.opaque, t.born, t.queue = after(head, `"opaque":`), after(head, `"g":"`), after(head, `"e":"`)
	}
	return t
}

func (r *run) keyPrefix() string { return fmt.Sprintf("%016X", r.id) }

func after(b []byte, text string) int { return bytes.Index(b, []byte(text)) + len(text) }

func findBlanks(b []byte, itemSize int) []blank {
	var blanks []blank
	for at := 0; ; at += len(serialBlank) {
		i := bytes.Index(b[at:], []byte(serialBlank))
		if i < 0 {
			return blanks
		}
		at += i
		blanks = append(blanks, blank{at, at / itemSize})
	}
}

func (f *frames) size() int { return len(f.heads[0][0].bytes) + len(f.body.bytes) }

// appendTo adds a request whose first message has the given serial.
func (f *frames) appendTo(dst []byte, queue int, opaque int32, born []byte, serial uint64) []byte {
	var digits [queueDigits]byte
	id := strconv.AppendInt(digits[:0], int64(queue%topicQueues), 10)
	start, t := len(dst), &f.heads[queue/topicQueues][len(id)-1]
	dst = f.body.appendTo(t.appendTo(dst, serial), serial)
	head := dst[start:]
	copy(head[t.queue:], id)
	copy(head[t.born:t.born+len(bornBlank)], born)
	if f.binary {
		binary.BigEndian.PutUint32(head[t.opaque:], uint32(opaque))
	} else {
		strconv.AppendInt(head[t.opaque:t.opaque], int64(opaque), 10)
	}
	return dst
}

func (t *template) appendTo(dst []byte, serial uint64) []byte {
	start := len(dst)
	dst = append(dst, t.bytes...)
	for _, b := range t.serials {
		putSerial(dst[start+b.at:], serial+uint64(b.item))
	}
	return dst
}

func putSerial(dst []byte, serial uint64) {
	dst = dst[:len(serialBlank)]
	for i := len(dst) - 1; i >= 0; i-- {
		dst[i], serial = "0123456789ABCDEF"[serial&15], serial>>4
	}
}
