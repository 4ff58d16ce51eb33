package quorum

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

const (
	// Raft complains twice a second while a member is down.
	repeatAfter = 30 * time.Second
	maxMessages = 256
)

// sink passes Raft's log on: its warnings once in a while, and the rest as debug records.
type sink struct {
	log *slog.Logger

	mu   sync.Mutex
	said map[string]time.Time
}

func raftLog(log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&sink{log: log, said: map[string]time.Time{}})
	return logger
}

// Accept implements hclog.SinkAdapter.
func (s *sink) Accept(_ string, level hclog.Level, message string, args ...any) {
	ours := slog.LevelDebug
	if level >= hclog.Warn && s.due(message) {
		ours = slog.LevelWarn
	}
	if !s.log.Enabled(context.Background(), ours) {
		return
	}
	texts := make([]any, len(args))
	for i, arg := range args {
		texts[i] = fmt.Sprint(arg)
	}
	s.log.Log(context.Background(), ours, "raft: "+message, texts...)
}

func (s *sink) due(message string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.said[message]) < repeatAfter {
		return false
	}
	if len(s.said) >= maxMessages {
		clear(s.said)
	}
	s.said[message] = time.Now()
	return true
}
