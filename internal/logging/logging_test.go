package logging

import (
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLevel(t *testing.T) {
	for name, want := range map[string]int{"debug": 4, "": 3, "Info": 3, "WARN": 2, "warning": 2, "error": 1} {
		level, err := ParseLevel(name)
		require.NoError(t, err)
		var out sharedText
		log := New(&out, level)
		log.Debug("m")
		log.Info("m")
		log.Warn("m")
		log.Error("m")
		assert.Equal(t, want, strings.Count(out.String(), "\n"), name)
	}
	_, err := ParseLevel("loud")
	assert.ErrorContains(t, err, `"loud" is not a log level`)
}

func TestPeersTextStaysText(t *testing.T) {
	for _, text := range []string{"a\nlevel=ERROR msg=forged", "\x1b[2J", "a\rb", "\u202eevil", "\x9b2J", "\u2028"} {
		var out strings.Builder
		New(&out, slog.LevelInfo).With("with", text).WithGroup("g").
			Info(text, "string", text, "bytes", []byte(text), "error", errors.New(text), "list", []string{text}, text, 1)
		line := strings.TrimSuffix(out.String(), "\n")
		assert.Equal(t, Printable(line), line)
		assert.Contains(t, line, "g.string="+strconv.Quote(text))
	}
	assert.Equal(t, `订单 it's\n\x1b[2J\u202e`, Printable("订单 it's\n\x1b[2J\u202e"))
}

func TestLongTextIsCut(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	var out strings.Builder
	New(&out, slog.LevelInfo).Info(long, "string", long, "bytes", []byte(long), "error", errors.New(long))
	assert.Less(t, out.Len(), 5*maxText)
	assert.Equal(t, 4, strings.Count(out.String(), "(1048576 bytes)"))
}

// sharedText is output that a timer writes to as well.
type sharedText struct {
	mu   sync.Mutex
	text []byte
}

func (s *sharedText) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text = append(s.text, p...)
	return len(p), nil
}

func (s *sharedText) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(s.text)
}

func TestFloodIsCountedAndSparesOtherMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out sharedText
		log := New(&out, slog.LevelDebug)
		for i := range 1000 {
			log.With("peer", i).Warn("closed")
			log.Debug("detail")
		}
		log.Warn("rare")
		assert.Equal(t, burst, strings.Count(out.String(), "msg=closed"))
		assert.Equal(t, 1000, strings.Count(out.String(), "msg=detail"))
		assert.Contains(t, out.String(), "msg=rare")

		time.Sleep(period)
		synctest.Wait()
		assert.Contains(t, out.String(), fmt.Sprintf("of=closed count=%d\n", 1000-burst))
		assert.NotContains(t, out.String(), "of=rare")
		log.Warn("closed")
		assert.Equal(t, burst+1, strings.Count(out.String(), "msg=closed"))
	})
}

func TestFloodOfDistinctMessagesIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out sharedText
		log := New(&out, slog.LevelInfo)
		for i := range 5 * maxKinds {
			log.Info(strconv.Itoa(i))
		}
		assert.Equal(t, maxKinds+burst, strings.Count(out.String(), "\n"))
		assert.Len(t, log.Handler().(limited).floods.windows, maxKinds+1)
	})
}
