package downgrade

import (
	"bytes"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

const by4, by5 = `{"offsetTable":{}}`, `{"dataVersion":{"stateVersion":0},"offsetTable":{}}`

func storeWith(t *testing.T, files map[string]string) vfs.FS {
	fs := crashfs.New(1)
	for name, text := range files {
		path := filepath.Join("/store", name)
		require.NoError(t, vfs.MkdirAll(fs, filepath.Dir(path)))
		require.NoError(t, vfs.WriteFile(fs, path, []byte(text)))
	}
	return fs
}

func TestInspect(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		from4 bool
		uses  []Feature
	}{
		"no store":        {},
		"4.x":             {files: map[string]string{"config/delayOffset.json": by4}, from4: true},
		"ours":            {files: map[string]string{"config/delayOffset.json": by5}},
		"a cut-off file":  {files: map[string]string{"config/delayOffset.json": by5[:9]}},
		"damaged notes":   {files: map[string]string{"goddard/wayback.json": "\x00"}, from4: true},
		"5.x since":       {files: map[string]string{"goddard/wayback.json": "{}", "abort.bak": ""}},
		"pulling groups":  {files: map[string]string{"config/messageRequestMode.json": `{"messageRequestModeMap":{"POP":{"POP":{"mode":"PULL"}}}}`}},
		"an ordered pop":  {files: map[string]string{"config/consumerOrderInfo.json": `{"table":{"t@g":{0:{"popTime":1}}}}`}, uses: []Feature{Pop}},
		"the longest old": {files: map[string]string{"consumequeue/" + strings.Repeat("t", 127) + "/0/0": ""}},
		"queues": {files: map[string]string{
			"consumequeue/rmq_sys_wheel_timer/0/0": "", "consumequeue/rmq_sys_REVIVE_LOG_c/0/0": "", "consumequeue/" + strings.Repeat("t", 128) + "/0/0": "",
		}, uses: features()},
	} {
		report, err := Inspect(storeWith(t, c.files), "/store")
		require.NoError(t, err, name)
		var uses []Feature
		for _, use := range report.Uses {
			assert.NotEmpty(t, use.Effect, name)
			uses = append(uses, use.Feature)
		}
		assert.Equal(t, c.from4, report.From4, name)
		assert.Equal(t, c.uses, uses, name)
	}
	_, err := Inspect(storeWith(t, map[string]string{"goddard/wayback.json": `{"Version":2}`}), "/store")
	assert.ErrorContains(t, err, "use a newer one")
}

func TestTheLogTellsOfAUseOnceAndAtEachStart(t *testing.T) {
	var out bytes.Buffer
	fs, log := storeWith(t, map[string]string{"config/delayOffset.json": by4}), slog.New(slog.NewTextHandler(&out, nil))
	for start := 1; start <= 2; start++ {
		w, err := Open(fs, log, "/store")
		require.NoError(t, err)
		for _, topic := range []string{"plain", "rmq_sys_wheel_timer", "rmq_sys_wheel_timer"} {
			w.Stored(topic)
		}
		assert.Equal(t, 1, strings.Count(out.String(), "can still serve it"))
		assert.Equal(t, start, strings.Count(out.String(), Timers.Effect()))
	}
}
