package inspect_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/inspect"
	"github.com/goddard-mq/goddard/store/vfs"
)

func newLedgerRig(t *testing.T) *rig {
	return ledgerRig(t, unsynced{vfs.OS()}, t.TempDir(), &store.LedgerConfig{Member: "n1"})
}

func TestALedgerIsInspected(t *testing.T) {
	r := newLedgerRig(t)
	assert.Empty(t, r.verify().Problems)

	contents, err := r.view().Contents(func(string) bool { return true })
	require.NoError(t, err)
	assert.Equal(t, r.placed[0].StoreTime, contents.OldestTime)
	assert.Equal(t, r.placed[records-1].StoreTime, contents.NewestTime)

	for from, want := range map[int64]int{r.placed[50].LogOffset: records - 50, r.placed[50].LogOffset + 1: records - 51} {
		walked := 0
		_, err = r.view().Walk(from, func(message.View) error { walked++; return nil }, nil)
		require.NoError(t, err)
		assert.Equal(t, want, walked)
	}
}

func TestALedgerIsFoundInABareDirectory(t *testing.T) {
	r := newLedgerRig(t)
	s := r.open()
	require.NoError(t, s.Ledger().SaveBallot(dledger.Ballot{Term: 4, Vote: "n2"}))
	s.Cap(true)
	_, err := s.Ledger().Mark(3)
	require.NoError(t, err)
	require.NoError(t, s.Close())
	before := r.files()
	r.cfg = inspect.Sizes(store.Config{Root: r.cfg.Root})
	report := r.verify()
	assert.Empty(t, report.Problems)
	assert.Equal(t, &store.LedgerState{Member: "n1", Term: 4, Vote: "n2", Last: records, LastTerm: 3, Committed: records - 1}, report.Ledger)
	assert.Equal(t, before, r.files())

	r.cfg.Ledger = nil
	_, err = r.view().Verify()
	assert.ErrorIs(t, err, store.ErrOtherLog)
}

func TestALedgersIndexIsVerifiedAndRebuilt(t *testing.T) {
	const file = "dledger-n1/index/00000000000000000000"
	for name, spoil := range map[string]func(*rig){
		"a wrong unit": func(r *rig) { r.write(r.path(file), 33*32+31, 9) },
		"no index":     func(r *rig) { require.NoError(r, r.cfg.FS.Remove(r.path("dledger-n1/index"))) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newLedgerRig(t)
			spoil(r)
			report := r.verify()
			require.Len(t, report.Problems, 1)
			assert.Equal(t, r.path(file), report.Problems[0].File)
			assert.Equal(t, []inspect.Remedy{inspect.Rebuild}, report.Remedies)
			r.repair(inspect.Rebuild)
			whole, _ := r.served()
			assert.Len(t, whole, records)
			assert.False(t, r.verify().Ledger.Refilling)
		})
	}
}

func TestADamagedLedgerIsCutAndNeverPatched(t *testing.T) {
	damages := logDamage()
	damages["an entry's magic"] = func(r *rig) []int { r.harm(40, -48, 0xFF); return []int{40} }
	damages["an entry's index"] = func(r *rig) []int { r.harm(40, -33, 77); return []int{40} }
	damages["an entry's position"] = func(r *rig) []int { r.harm(40, -20, 0xFF); return []int{40} }
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			r := newLedgerRig(t)
			lost := damage(r)
			report, before := r.verify(), r.files()
			assert.Equal(t, r.placed[lost[0]].LogOffset-dledger.HeaderSize, report.Gaps[0].From)
			assert.False(t, report.Needs(inspect.Patch))
			_, err := inspect.Repair(t.Context(), r.cfg, inspect.Patch, nil)
			require.ErrorIs(t, err, inspect.ErrWrongRemedy)
			assert.ErrorContains(t, err, "empty store")
			assert.Equal(t, before, r.files())

			_, err = inspect.Repair(t.Context(), r.cfg, inspect.Cut, nil)
			require.NoError(t, err)
			report = r.verify()
			assert.False(t, report.Damaged(), "%v", report.Problems)
			assert.True(t, report.Ledger.Refilling, "it has acknowledged what it now lacks")
			whole, _ := r.served()
			assert.Len(t, whole, lost[0])
			s := r.open()
			assert.Equal(t, s.End(), s.Ledger().Extent().Last.End, "the group's next entry may be a short one")
			require.NoError(t, s.Close())
		})
	}
}

func TestTheOrdinaryLogBeforeALedgerIsNotCut(t *testing.T) {
	r := newRig(t)
	r.harm(40, 100, '?')
	r.cfg.Ledger = &store.LedgerConfig{Member: "n1"}
	s := r.open()
	r.send(s)
	require.NoError(t, s.Close())
	report := r.verify()
	assert.Equal(t, []inspect.Remedy{inspect.ByHand}, report.Remedies)
	assert.Equal(t, r.placed[records].LogOffset-dledger.HeaderSize, report.Ledger.OrdinaryBytes)
	_, err := inspect.Repair(t.Context(), r.cfg, inspect.Cut, nil)
	assert.ErrorIs(t, err, inspect.ErrWrongRemedy)
}
