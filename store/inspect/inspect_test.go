package inspect_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/inspect"
)

func TestASoundStoreIsReadAndLeftAlone(t *testing.T) {
	eachOrigin(t, func(r *rig) {
		before, report := r.files(), r.verify()
		assert.Empty(r, report.Problems)
		assert.EqualValues(r, records, report.Records)
		assert.Equal(r, 3, report.Queues)
		assert.Positive(r, report.IndexFiles)
		outcome, err := inspect.Repair(r.Context(), r.cfg, inspect.Cut, nil)
		require.NoError(r, err)
		assert.Empty(r, outcome.Actions)
		assert.Equal(r, before, r.files())
	})
}

func TestARunningStoreIsReadWithWhatItsQueueFilesLack(t *testing.T) {
	r := newRig(t)
	s := r.open()
	defer func() { require.NoError(t, s.Close()) }()
	for range 30 {
		r.send(s)
	}
	r.cfg.FS = nil
	report := r.verify()
	assert.Equal(t, "running", report.State)
	assert.Empty(t, report.Problems)
	assert.EqualValues(t, records+30, report.Records)

	contents, err := r.view().Contents(func(string) bool { return true })
	require.NoError(t, err)
	assert.Equal(t, inspect.Queue{Topic: "t", ID: 1, Max: 50}, contents.Queues()[1])
	next := 3*38 + 1
	require.NoError(t, contents.Read(store.QueueID{Topic: "t", Queue: 1}, 38, func(v message.View) error {
		assert.Equal(t, bodyOf(next), string(v.Body()))
		next += 3
		return nil
	}))
	assert.Equal(t, records+31, next)

	_, err = inspect.Repair(t.Context(), r.cfg, inspect.Rebuild, nil)
	assert.ErrorIs(t, err, store.ErrLocked)
}

func TestAStoreThatIsBeingWrittenShowsNoDamage(t *testing.T) {
	r := newRig(t)
	s, done := r.open(), make(chan struct{})
	go func() {
		defer close(done)
		for range 1000 {
			r.send(s)
		}
	}()
	reader := &rig{T: t, cfg: r.cfg}
	reader.cfg.FS = nil
	for writing := true; writing; {
		select {
		case <-done:
			writing = false
		default:
		}
		assert.Empty(t, reader.verify().Problems)
	}
	require.NoError(t, s.Close())
}

func TestADeletedTopicIsNoDamage(t *testing.T) {
	r := newRig(t)
	s := r.open()
	require.NoError(t, s.DeleteTopic("t"))
	r.send(s)
	require.NoError(t, s.Close())
	assert.Empty(t, r.verify().Problems)

	// Java's files do not tell a deletion from a loss.
	r.asJavaLeftIt()
	report := r.verify()
	assert.False(t, report.Damaged())
	assert.Len(t, report.Problems, 2)
}

func TestWalkBeginsAnywhereAndReportsGaps(t *testing.T) {
	r := newRig(t)
	r.harm(60, 90, '?')
	var bodies []string
	var gaps []inspect.Gap
	_, err := r.view().Walk(r.placed[58].LogOffset+1, func(v message.View) error {
		bodies = append(bodies, string(v.Body()))
		return nil
	}, func(g inspect.Gap) error {
		gaps = append(gaps, g)
		return nil
	})
	require.NoError(t, err)
	assert.Equal(t, []string{bodyOf(59), bodyOf(61)}, bodies[:2])
	require.Len(t, gaps, 1)
	at := r.placed[60].LogOffset
	assert.Equal(t, inspect.Gap{From: at, To: r.placed[61].LogOffset, File: r.segment(at), Byte: at % segmentSize, Cause: gaps[0].Cause}, gaps[0])
	assert.Contains(t, gaps[0].Cause, "CRC")
}

func TestBrokenJSONFilesAreNamed(t *testing.T) {
	r := newRig(t)
	require.NoError(t, os.WriteFile(r.path("config/consumerOffset.json"), make([]byte, 50), 0o600))
	report := r.verify()
	assert.Equal(t, []inspect.Remedy{inspect.ByHand}, report.Remedies)

	require.NoError(t, os.WriteFile(r.path("config/consumerOffset.json.bak"), []byte(`{"offsetTable":{}}`), 0o600))
	report = r.verify()
	assert.False(t, report.Damaged())
	assert.Contains(t, report.Problems[0].Text, "consumerOffset.json.bak")
}

func TestWrongSettingsAreNotTakenForDamage(t *testing.T) {
	r := newRig(t)
	before := r.files()
	for setting, change := range map[string]func(*store.Config){
		"mappedFileSizeCommitLog":    func(c *store.Config) { c.SegmentSize *= 2 },
		"mappedFileSizeConsumeQueue": func(c *store.Config) { c.QueueFileSize *= 2 },
		"storePathCommitLog":         func(c *store.Config) { c.CommitLogDir = filepath.Join(c.Root, "elsewhere") },
		"there is no store":          func(c *store.Config) { c.Root += "-not" },
	} {
		cfg := r.cfg
		change(&cfg)
		_, err := inspect.Repair(t.Context(), cfg, inspect.Cut, nil)
		assert.ErrorContains(t, err, setting)
	}
	assert.Equal(t, before, r.files())

	guessed := inspect.Sizes(store.Config{Root: r.cfg.Root})
	assert.Equal(t, [2]int64{segmentSize, 400}, [2]int64{guessed.SegmentSize, guessed.QueueFileSize})
}

func TestAnEndedContextStopsTheWork(t *testing.T) {
	r := newRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	s, err := inspect.Open(ctx, r.cfg, nil)
	require.NoError(t, err)
	cancel()
	_, err = s.Verify()
	assert.ErrorIs(t, err, context.Canceled)
}

func FuzzRecords(f *testing.F) {
	record := (&message.Record{Topic: "t", Body: []byte("body")}).AppendTo(nil)
	f.Add([]byte("junk"))
	f.Add(record[:len(record)-1])
	f.Add(append(bytes.Repeat([]byte{0}, 1<<20-40), record[:20]...))
	f.Fuzz(func(t *testing.T, before []byte) {
		found := 0
		require.NoError(t, inspect.Records(bytes.NewReader(bytes.Join([][]byte{before, record, record}, nil)), func(v message.View) error {
			found++
			return v.Verify()
		}))
		require.Positive(t, found)
	})
}
