// Package logging owns the servers' log: one line for each record, on standard
// error or in rotated files, in which a peer's text is quoted and cut short, and no message can flood.
package logging

import (
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
)

// LevelEnv names the environment variable that sets the level.
const LevelEnv = "GODDARD_LOG_LEVEL"

// maxText limits a message and each value, in bytes. It leaves room for a stack trace.
const maxText = 4096

// ParseLevel reads a level's name. No name means info.
func ParseLevel(name string) (slog.Level, error) {
	switch strings.ToLower(strings.TrimSpace(name)) {
	case "debug":
		return slog.LevelDebug, nil
	case "info", "":
		return slog.LevelInfo, nil
	case "warn", "warning":
		return slog.LevelWarn, nil
	case "error":
		return slog.LevelError, nil
	}
	return 0, fmt.Errorf("%.40q is not a log level: expected debug, info, warn or error", name)
}

// New returns a logger that writes records of level and above to w. Floods are
// told apart by their message, so what varies belongs in attributes.
func New(w io.Writer, level slog.Level) *slog.Logger {
	return limit(Text.handler(w, level))
}

func limit(out slog.Handler) *slog.Logger {
	return slog.New(limited{out, &floods{out: out, windows: map[kind]*window{}}})
}

func shorten(_ []string, a slog.Attr) slog.Attr {
	var s string
	switch a.Value.Kind() {
	case slog.KindString:
		s = a.Value.String()
	case slog.KindAny:
		if b, ok := a.Value.Any().([]byte); ok {
			s = string(b)
		} else {
			s = fmt.Sprintf("%+v", a.Value.Any())
		}
	}
	if len(s) > maxText {
		a.Value = slog.StringValue(fmt.Sprintf("%s... (%d bytes)", s[:maxText], len(s)))
	}
	return a
}

// Printable returns s with whatever a terminal would not print written as an
// escape, for text that is shown outside the log.
func Printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
