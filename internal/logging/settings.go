package logging

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"strconv"
	"strings"
)

// Settings say where the log goes, and how it looks.
type Settings struct {
	Level  slog.Level
	Stderr bool
	Format Format // on standard error

	Dir        string // for files, or empty for none
	FileFormat Format
	MaxBytes   int64 // of one file
	MaxFiles   int   // that are kept besides the current one
}

// FromEnvironment reads the variables that begin with GODDARD_LOG_.
func FromEnvironment(getenv func(string) string) (s Settings, err error) {
	read := func(name, usual string, parse func(string) error) {
		if bad := parse(cmp.Or(strings.TrimSpace(getenv(name)), usual)); bad != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, bad))
		}
	}
	number := func(name, usual string, least int) (n int) {
		read(name, usual, func(text string) (bad error) {
			if n, bad = strconv.Atoi(text); bad != nil || n < least || n > 10_000 {
				return fmt.Errorf("%.40q is not a whole number from %d to 10000", text, least)
			}
			return nil
		})
		return n
	}
	read(LevelEnv, "", func(text string) (bad error) {
		s.Level, bad = ParseLevel(text)
		return bad
	})
	read("GODDARD_LOG_FORMAT", string(Text), s.Format.parse)
	read("GODDARD_LOG_FILE_FORMAT", string(s.Format), s.FileFormat.parse)
	s.Dir = getenv("GODDARD_LOG_DIR")
	s.MaxBytes, s.MaxFiles = int64(number("GODDARD_LOG_MAX_MB", "128", 1))<<20, number("GODDARD_LOG_MAX_FILES", "10", 0)
	read("GODDARD_LOG_STDERR", "true", func(text string) error {
		switch s.Stderr = strings.EqualFold(text, "true"); {
		case !s.Stderr && !strings.EqualFold(text, "false"):
			return fmt.Errorf("%.40q is not true or false", text)
		case !s.Stderr && s.Dir == "":
			return errors.New("false would leave no log: set GODDARD_LOG_DIR too")
		}
		return nil
	})
	return s, err
}

// Logger returns a log on stderr alone.
func (s Settings) Logger(stderr io.Writer) *slog.Logger {
	return limit(s.Format.handler(stderr, s.Level))
}

// Sinks is a server's log.
type Sinks struct {
	Log *slog.Logger
	// File writes to the file alone, at any level. It is for what a program prints
	// on its standard streams itself.
	File *slog.Logger

	file *rotating
}

// Open returns a log that also goes to a file of that name, if s has a directory.
func (s Settings) Open(stderr io.Writer, name string) (*Sinks, error) {
	if s.Dir == "" {
		return &Sinks{Log: s.Logger(stderr), File: slog.New(slog.DiscardHandler)}, nil
	}
	file := &rotating{path: filepath.Join(s.Dir, name), maxBytes: s.MaxBytes, maxFiles: s.MaxFiles, trouble: s.Logger(stderr)}
	if err := file.open(); err != nil {
		return nil, fmt.Errorf("GODDARD_LOG_DIR: %w", err)
	}
	out := s.FileFormat.handler(file, s.Level)
	if s.Stderr {
		out = slog.NewMultiHandler(s.Format.handler(stderr, s.Level), out)
	}
	return &Sinks{Log: limit(out), File: slog.New(s.FileFormat.handler(file, slog.LevelDebug)), file: file}, nil
}

// Close closes the file. Records that come later do not reach it.
func (s *Sinks) Close() {
	if s.file != nil {
		s.file.close()
	}
}
