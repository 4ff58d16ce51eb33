package protocol_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
)

// Each file in testdata holds frames, end to end, that Java's client, broker and
// name server wrote while Talk.java ran. TestJavaLive records them again.
func eachRecording(t *testing.T, check func(t *testing.T, name string, frames []byte)) {
	paths, err := filepath.Glob("testdata/*.frames")
	require.NoError(t, err)
	require.Len(t, paths, 6)
	for _, path := range paths {
		frames, err := os.ReadFile(path)
		require.NoError(t, err)
		name := filepath.Base(path)
		t.Run(name, func(t *testing.T) { check(t, name, frames) })
	}
}

func TestJavaFramesEncodeBackToTheSameBytes(t *testing.T) {
	eachRecording(t, func(t *testing.T, _ string, frames []byte) { checkRoundTrip(t, frames) })
}

func TestOurFramesEqualJavas(t *testing.T) { eachRecording(t, checkBuilt) }

func splitJava(t *testing.T, stream []byte) (frames [][]byte) {
	for len(stream) > 0 {
		size, err := protocol.Size(stream, len(stream))
		require.NoError(t, err)
		require.NotZero(t, size)
		frames, stream = append(frames, stream[:size]), stream[size:]
	}
	return frames
}

func checkRoundTrip(t *testing.T, stream []byte) {
	var f protocol.Frame // used again, as on a connection
	var requests []protocol.Code
	for _, raw := range splitJava(t, stream) {
		require.NoError(t, f.Decode(raw), "%q", raw)
		assert.Equal(t, string(raw), string(f.AppendTo(nil)))
		if !f.IsResponse() {
			requests = append(requests, f.Code)
		}
	}
	assert.Subset(t, requests, []protocol.Code{
		protocol.RegisterBroker, protocol.SendMessageV2, protocol.SendBatchMessage, protocol.PullMessage,
	})
}

// javaText is TEXT in Talk.java.
const javaText = "é中😀\x00\x1f\b\t\n\f\r\"\\/<&'\x7f\u0085\u009f\u00a0\u2028\u2029."

// checkBuilt builds frames from what Talk.java is known to say. Only the opaque
// and the order of Java's hash map are taken from the recording.
func checkBuilt(t *testing.T, name string, stream []byte) {
	version, codec := protocol.V5_5_0, protocol.JSON
	if strings.HasPrefix(name, "4.9.7") {
		version = 407
	}
	if strings.Contains(name, "binary") {
		codec = protocol.Binary
	}
	var none protocol.Fields
	notFound := protocol.NewResponse(protocol.QueryNotFound, nil, nil)
	notFound.Remark = []byte("No config item, Namespace: space Key: " + javaText)
	notFound.Fields = protocol.Fields{}
	for _, ours := range []*protocol.Frame{
		protocol.NewRequest(protocol.PutKVConfig, none.With("namespace", "space").With("key", "key").With("value", javaText), nil),
		protocol.NewRequest(protocol.GetKVConfig, none.With("namespace", "space").With("key", javaText), nil),
		protocol.NewResponse(protocol.Success, none.With("value", javaText), nil),
		protocol.NewResponse(protocol.Success, nil, nil),
		notFound,
	} {
		ours.Version, ours.Codec = version, codec
		found := slices.ContainsFunc(splitJava(t, stream), func(raw []byte) bool {
			var java protocol.Frame
			require.NoError(t, java.Decode(raw))
			position := func(f protocol.Field) int {
				return slices.IndexFunc(java.Fields, func(j protocol.Field) bool { return string(j.Key) == string(f.Key) })
			}
			slices.SortFunc(ours.Fields, func(a, b protocol.Field) int { return position(a) - position(b) })
			ours.Opaque = java.Opaque
			return string(ours.AppendTo(nil)) == string(raw)
		})
		assert.True(t, found, "Java wrote no frame like %q", ours.AppendTo(nil))
	}
}
