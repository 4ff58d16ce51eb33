package logging

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

// Format is how a record is written. In each, no value can forge a line or steer a terminal.
type Format string

// The formats.
const (
	// Text is key=value pairs.
	Text Format = "text"
	// JSON is one object a line.
	JSON Format = "json"
	// Java begins as RocketMQ's lines do, for scripts and collectors that know
	// those: "2006-01-02 15:04:05 INFO main - message key=value".
	Java Format = "java"
)

func (f *Format) parse(name string) error {
	switch *f = Format(strings.ToLower(name)); *f {
	case Text, JSON, Java:
		return nil
	}
	*f = Text
	return fmt.Errorf("%.40q is not a log format: expected text, json or java", name)
}

func (f Format) handler(w io.Writer, level slog.Level) slog.Handler {
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: shorten}
	switch f {
	case JSON:
		options.ReplaceAttr = func(groups []string, a slog.Attr) slog.Attr { return shorten(groups, asText(a)) }
		return slog.NewJSONHandler(controlsEscaped{w}, options)
	case Java:
		line := &javaLine{out: w}
		return javaHandler{slog.NewTextHandler(&line.attrs, options), line}
	}
	// It quotes any string that holds a space, a control character or bad UTF-8.
	return slog.NewTextHandler(w, options)
}

// asText writes an address, a duration or a code as the text form does, and not as its insides.
func asText(a slog.Attr) slog.Attr {
	if kind := a.Value.Kind(); kind == slog.KindAny || kind == slog.KindDuration {
		if b, ok := a.Value.Any().([]byte); ok {
			return slog.String(a.Key, string(b))
		}
		return slog.String(a.Key, fmt.Sprintf("%+v", a.Value.Any()))
	}
	return a
}

// controlsEscaped takes lines of JSON, which lets DEL and the C1 controls through.
type controlsEscaped struct{ out io.Writer }

func (c controlsEscaped) Write(line []byte) (int, error) {
	safe := make([]byte, 0, len(line))
	for _, r := range string(line) {
		if r >= 0x7f && r <= 0x9f {
			safe = fmt.Appendf(safe, `\u%04x`, r)
		} else {
			safe = utf8.AppendRune(safe, r)
		}
	}
	_, err := c.out.Write(safe)
	return len(line), err
}

// javaLine is shared by a handler and all that are derived from it.
type javaLine struct {
	mu    sync.Mutex
	out   io.Writer
	attrs bytes.Buffer
}

// javaHandler has a text handler write the attributes, and puts its own prefix before them.
type javaHandler struct {
	slog.Handler
	line *javaLine
}

func (h javaHandler) Handle(ctx context.Context, r slog.Record) error {
	bare := slog.NewRecord(time.Time{}, slog.LevelInfo, "", 0)
	r.Attrs(func(a slog.Attr) bool {
		bare.AddAttrs(a)
		return true
	})
	h.line.mu.Lock()
	defer h.line.mu.Unlock()
	h.line.attrs.Reset()
	if err := h.Handler.Handle(ctx, bare); err != nil {
		return err
	}
	attrs := bytes.TrimPrefix(h.line.attrs.Bytes(), []byte(`level=INFO msg=""`))
	message := Printable(shorten(nil, slog.String("", r.Message)).Value.String())
	_, err := fmt.Fprintf(h.line.out, "%s %s main - %s%s", r.Time.Format(time.DateTime), r.Level, message, attrs)
	return err
}

func (h javaHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return javaHandler{h.Handler.WithAttrs(attrs), h.line}
}

func (h javaHandler) WithGroup(name string) slog.Handler {
	return javaHandler{h.Handler.WithGroup(name), h.line}
}
