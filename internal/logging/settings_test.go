package logging

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func fromWords(words string) (Settings, error) {
	return FromEnvironment(func(name string) string {
		for word := range strings.FieldsSeq(words) {
			if value, ok := strings.CutPrefix("GODDARD_LOG_"+word, name+"="); ok {
				return value
			}
		}
		return ""
	})
}

func contents(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestBadVariablesAreNamed(t *testing.T) {
	for _, word := range []string{"LEVEL=loud", "FORMAT=xml", "FILE_FORMAT=xml", "MAX_MB=0", "MAX_FILES=-1", "STDERR=maybe", "STDERR=false"} {
		_, err := fromWords(word)
		name, _, _ := strings.Cut(word, "=")
		assert.ErrorContains(t, err, "GODDARD_LOG_"+name+": ", word)
	}
}

func TestEachSinkHasItsOwnFormat(t *testing.T) {
	s, err := fromWords("FORMAT=json FILE_FORMAT=java LEVEL=warn")
	require.NoError(t, err)
	s.Dir = filepath.Join(t.TempDir(), "new")
	var stderr strings.Builder
	sinks, err := s.Open(&stderr, "broker.log")
	require.NoError(t, err)
	defer sinks.Close()
	sinks.Log.Info("below the level")
	sinks.File.Info("boot success")
	sinks.Log.With("peer", netip.MustParseAddrPort("127.0.0.1:1")).Warn("it failed", "error", errors.New("no room"), "after", time.Second, "count", 2)

	const at = `\d{4}-\d\d-\d\d \d\d:\d\d:\d\d `
	assert.Regexp(t, `^`+at+`INFO main - boot success\n`+at+`WARN main - it failed peer=127.0.0.1:1 error="no room" after=1s count=2\n$`,
		contents(t, filepath.Join(s.Dir, "broker.log")))
	var record map[string]any
	require.NoError(t, json.Unmarshal([]byte(stderr.String()), &record))
	assert.Subset(t, record, map[string]any{"level": "WARN", "msg": "it failed", "peer": "127.0.0.1:1", "error": "no room", "after": "1s", "count": 2.0})
}

func FuzzNoFormatLetsTextForgeALine(f *testing.F) {
	f.Add("one\n2030-01-01 00:00:00 INFO main - two\r\x1b[2J\u009b\x7f\xff" + strings.Repeat("x", 2*maxText))
	f.Fuzz(func(t *testing.T, text string) {
		for _, format := range []Format{Text, JSON, Java} {
			var out strings.Builder
			slog.New(format.handler(&out, slog.LevelInfo)).Info(text, "value", text, "error", errors.New(text), "bytes", []byte(text))
			line, ended := strings.CutSuffix(out.String(), "\n")
			require.True(t, ended)
			// The text handler itself leaves DEL, which no terminal acts on.
			require.False(t, strings.ContainsFunc(line, func(r rune) bool { return unicode.IsControl(r) && r != 0x7f }), "%s: %q", format, line)
			require.True(t, format != JSON || json.Valid([]byte(line)))
		}
	})
}

func TestFilesRotateAndTheOldestGoes(t *testing.T) {
	dir := t.TempDir()
	var stderr strings.Builder
	r := &rotating{path: filepath.Join(dir, "x.log"), maxBytes: 4, maxFiles: 2, trouble: New(&stderr, slog.LevelInfo)}
	defer r.close()
	for _, record := range "abcdefg" {
		_, _ = r.Write([]byte(string(record) + "\n"))
	}
	assert.Equal(t, []string{"g\n", "e\nf\n", "c\nd\n"}, []string{contents(t, r.path), contents(t, r.path+".1"), contents(t, r.path+".2")})
	assert.NoFileExists(t, r.path+".3")
	assert.Empty(t, stderr.String())
}

func TestAFileThatFailsIsReportedOnceAndComesBack(t *testing.T) {
	var stderr strings.Builder
	r := &rotating{path: filepath.Join(t.TempDir(), "x.log"), maxBytes: 100, trouble: New(&stderr, slog.LevelInfo)}
	defer r.close()
	require.NoError(t, os.Mkdir(r.path, 0o755))
	for range 3 {
		_, _ = r.Write([]byte("lost\n"))
	}
	assert.Equal(t, 1, strings.Count(stderr.String(), "cannot write"))
	require.NoError(t, os.Remove(r.path))
	_, _ = r.Write([]byte("kept\n"))
	assert.Equal(t, "kept\n", contents(t, r.path))
}
