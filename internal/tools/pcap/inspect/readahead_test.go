package inspect

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
)

func TestAFileThatIsReadAheadShowsWhatAPipeShows(t *testing.T) {
	var pcap bytes.Buffer
	_, _, err := synth.Busy(&pcap, func(_ int64, frames int) bool { return frames > 6*batchEvents })
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "busy.pcap")
	require.NoError(t, os.WriteFile(path, pcap.Bytes(), 0o644))
	scan := func(path string, show func(Selected) error) error {
		r, err := capture.Open(bytes.NewReader(pcap.Bytes()), path)
		require.NoError(t, err)
		defer r.Close()
		everything, err := NewFilter(Criteria{})
		require.NoError(t, err)
		_, err = Scan(t.Context(), r, everything, show)
		return err
	}
	var piped, filed bytes.Buffer
	require.NoError(t, scan("-", new(Printer).Timeline(&piped, Lines)))
	require.NoError(t, scan(path, new(Printer).Timeline(&filed, Lines)))
	assert.Greater(t, bytes.Count(filed.Bytes(), []byte("\n")), 6*batchEvents)
	assert.True(t, bytes.Equal(piped.Bytes(), filed.Bytes()))

	enough := errors.New("enough")
	assert.ErrorIs(t, scan(path, func(Selected) error { return enough }), enough)
}
