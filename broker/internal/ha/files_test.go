package ha

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	wire "github.com/goddard-mq/goddard/protocol/ha"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func epochs(pairs ...int64) (list []wire.Epoch) {
	for i := 0; i < len(pairs); i += 2 {
		list = append(list, wire.Epoch{Number: int32(pairs[i]), Start: pairs[i+1]})
	}
	return list
}

func TestSharedEnd(t *testing.T) {
	for name, c := range map[string]struct {
		ours, theirs           []wire.Epoch
		ourEnd, theirEnd, want int64
	}{
		"behind":                 {epochs(1, 0), epochs(1, 0, 2, 90), 50, 120, 50},
		"a tail that was lost":   {epochs(1, 0), epochs(1, 0, 2, 90), 100, 120, 90},
		"an epoch of its own":    {epochs(1, 0, 2, 40), epochs(1, 0, 3, 90), 100, 120, 40},
		"one number, two starts": {epochs(1, 0, 2, 40), epochs(1, 0, 2, 60), 100, 120, 40},
		"nothing shared":         {epochs(1, 0), epochs(2, 0), 100, 120, -1},
	} {
		got, ok := sharedEnd(c.ours, c.ourEnd, c.theirs, c.theirEnd)
		assert.Equal(t, c.want >= 0, ok, name)
		assert.Equal(t, max(0, c.want), got, name)
	}
}

func TestEpochsOutlastAPowerLoss(t *testing.T) {
	disk, log := crashfs.New(1), slog.New(slog.DiscardHandler)
	e, err := OpenEpochs(disk, log, "/s/epochs")
	require.NoError(t, err)
	for _, epoch := range epochs(1, 0, 2, 50, 2, 70, 4, 70, 5, 70) {
		require.NoError(t, e.Begin(epoch.Number, epoch.Start))
	}
	require.ErrorContains(t, e.Begin(3, 70), "the controller has lost its state")
	e, err = OpenEpochs(disk.Crash(), log, "/s/epochs")
	require.NoError(t, err)
	assert.Equal(t, epochs(1, 0, 2, 50, 4, 70, 5, 70), e.All())
}

func FuzzEpochs(f *testing.F) {
	for _, seed := range []string{"0\n0\n", "2\n0\n1-0\n2-50\n", "2\r\n0\r\n2-0\r\n1-50\r\n", "1\n7\n1-0\n", "\x00\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if list, err := parseEpochs(data); err == nil {
			again, err := parseEpochs(formatEpochs(list))
			require.NoError(t, err)
			require.Equal(t, list, again)
		}
	})
}

func FuzzIdentity(f *testing.F) {
	for _, seed := range []string{"C#b#1", "C#b#2#10.0.0.1:10911;1700000000000\n", "C#b#0", "##"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if found, err := parseIdentity(text); err == nil {
			again, err := parseIdentity(found.String())
			require.NoError(t, err)
			require.Equal(t, found.BrokerGroup, again.BrokerGroup)
			require.Equal(t, found.id, again.id)
		}
	})
}
