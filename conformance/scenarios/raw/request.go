package raw

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// A request is a frame to be. Its methods return changed copies.
type request struct {
	code    protocol.Code
	fields  map[string]string
	text    string // a body in which "~" is replaced
	bytes   []byte // a body that is sent as it is
	version protocol.Version
	lang    protocol.Language
	// finish, if set, changes the frame last.
	finish func(*protocol.Frame)
}

// ask starts a request. Each of fields is as for [request.with].
func ask(code protocol.Code, fields ...string) request {
	return request{code: code, fields: map[string]string{}, version: protocol.Current}.with(fields...)
}

// with applies words of the form key=value, or -key to leave a field out.
func (r request) with(fields ...string) request {
	r.fields = maps.Clone(r.fields)
	for word := range strings.FieldsSeq(strings.Join(fields, " ")) {
		if key, value, ok := strings.Cut(word, "="); ok {
			r.fields[key] = value
		} else {
			delete(r.fields, strings.TrimPrefix(word, "-"))
		}
	}
	return r
}

// set is with for a value that is no single word.
func (r request) set(key string, value any) request {
	r.fields = maps.Clone(r.fields)
	r.fields[key] = fmt.Sprint(value)
	return r
}

func (r request) as(code protocol.Code) request { r.code = code; return r }

func (r request) by(version protocol.Version) request { r.version = version; return r }

func (r request) body(text string) request { r.text, r.bytes = text, nil; return r }

func (r request) json(format string, args ...any) request {
	return r.body(fmt.Sprintf(format, args...))
}

func (r request) binary(b []byte) request { r.text, r.bytes = "", b; return r }

func (r request) frame(suffix string) *protocol.Frame {
	f := &protocol.Frame{Code: r.code, Version: r.version, Language: r.lang, Body: r.bytes}
	for _, key := range slices.Sorted(maps.Keys(r.fields)) {
		f.Fields = f.Fields.With(key, strings.ReplaceAll(r.fields[key], "~", suffix))
	}
	if r.text != "" {
		f.Body = []byte(strings.ReplaceAll(r.text, "~", suffix))
	}
	if r.finish != nil {
		r.finish(f)
	}
	return f
}

func (r request) String() string {
	text := r.code.RequestName()
	for _, key := range slices.Sorted(maps.Keys(r.fields)) {
		text += fmt.Sprintf(" %s=%.60q", key, r.fields[key])
	}
	if r.version != protocol.Current {
		text += fmt.Sprint(", version ", r.version)
	}
	if body := r.text + string(r.bytes); body != "" {
		text += fmt.Sprintf(", body %#.400q", body)
	}
	return text
}

// Versions that clients send.
const (
	goClient protocol.Version = 317
	java4    protocol.Version = 407
)

// awkward is text that Java's JSON writers and hashes treat in ways of their own.
const awkward = "é中😀\x1f\t\n\"\\/<&\x7f\u2028."

// properties encodes words of the form name=value.
func properties(words ...string) message.Properties {
	var p message.Properties
	for word := range strings.FieldsSeq(strings.Join(words, " ")) {
		name, value, _ := strings.Cut(word, "=")
		p = message.AppendProperty(p, name, strings.ReplaceAll(value, "+", " "))
	}
	return p
}

// list joins JSON items, each made from a word.
func list(words string, item func(word string) string) string {
	var items []string
	for word := range strings.FieldsSeq(words) {
		items = append(items, item(word))
	}
	return strings.Join(items, ",")
}
