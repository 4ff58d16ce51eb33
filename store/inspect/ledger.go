package inspect

// What a DLedger member's store adds to a view, a verification and a repair.

import (
	"errors"
	"strings"

	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/store/internal/ledger"
	"github.com/goddard-mq/goddard/store/vfs"
)

// findMember returns the id of the first member that has a ledger under a root, or "".
func findMember(root string) string {
	entries, _ := vfs.OS().List(root) // Open reports any error
	for _, e := range entries {
		if member, isLedger := strings.CutPrefix(e.Name, ledger.DirPrefix); isLedger && e.Dir {
			return member
		}
	}
	return ""
}

func (s *Store) ledgerOn(disk vfs.FS) *ledger.Ledger {
	return ledger.New(disk, ledger.Dir(s.Config.Root, s.Config.Ledger.Member))
}

// Entry returns the header of the entry whose record Walk is visiting, or nil in an ordinary log.
func (s *Store) Entry() dledger.Entry {
	if len(s.header) == 0 {
		return nil
	}
	return s.header
}

// unitCheck counts the entries that the ledger's index does not lead to.
type unitCheck struct {
	index             *ledger.IndexCheck
	wrong, firstWrong int64
}

func (v *verifier) checkUnit() error {
	e := v.Entry()
	// A start derives the newest units again, and a running broker has yet to write some.
	if e == nil || !v.Clean && e.Pos() >= v.log.Base(max(0, v.Derived-1)) {
		return nil
	}
	u := &v.units
	if u.index == nil {
		u.index = v.ledgerOn(v.fs).CheckIndex()
	}
	has, err := u.index.Has(e)
	if has || err != nil || v.Running && v.expired(e.Pos()) {
		return err
	}
	u.wrong++
	if u.wrong == 1 {
		u.firstWrong = e.Index()
	}
	return nil
}

func (v *verifier) concludeLedger() {
	if u := v.units; u.wrong > 0 {
		v.add("ledger", u.index.Path(u.firstWrong), Rebuild, "the index does not lead to %d entries, the first of which is entry %d", u.wrong, u.firstWrong)
	}
	if l := v.Store.Ledger; l != nil && l.Refilling && l.Last >= 0 && l.Term > 0 {
		v.add("ledger", "", "", "this member may lack entries that it had acknowledged, so it holds its vote back until a leader has refilled it")
	}
}

// logRemedy returns what repairs damage at a log offset. A ledger must stay the same as on the
// other members, so it can only be cut. The ordinary log before it decides where it begins.
func (v *verifier) logRemedy(offset int64) Remedy {
	switch {
	case v.Config.Ledger == nil:
		return Patch
	case offset < v.log.FramingFrom():
		return ByHand
	}
	return Cut
}

func (r *repairer) refuseToDiverge(remedy Remedy) error {
	const advice = "copy the damaged file from another member, or start this member with an empty store and let the leader refill it"
	switch {
	case r.Config.Ledger == nil, len(r.gaps) == 0 && len(r.fs.short) == 0:
	case len(r.gaps) > 0 && r.logRemedy(r.gaps[0].From) == ByHand:
		return errors.New("the damage is in the ordinary log from before DLedger, which must end where it does on the other members (" + advice + ")")
	case remedy == Patch:
		return errors.New("stand-ins would make this ledger differ from the other members' (use --cut, " + advice + ")")
	}
	return nil
}

// cutPoint returns where a cut ends the log. In a ledger an end marker goes with the entry
// after it, since the leader may have a shorter entry there.
func (r *repairer) cutPoint() int64 {
	h := r.gaps[0]
	if r.Config.Ledger != nil && h.after > r.log.FramingFrom() {
		return h.after
	}
	return h.From
}

// prepareLedger runs before the log changes. A member that is about to lose entries must not
// vote as if it had never acknowledged them.
func (r *repairer) prepareLedger() error {
	if r.Config.Ledger == nil {
		return nil
	}
	files := r.ledgerOn(r.disk)
	if r.Needs(Cut) {
		ballot, _, err := files.ReadBallot()
		if err != nil {
			return err
		}
		ballot.Refilling = true
		if err := files.SaveBallot(ballot); err != nil {
			return err
		}
		r.did("had this member hold its vote back until a leader has refilled it")
	}
	if r.units.wrong == 0 {
		return nil
	}
	r.did("rebuilt the ledger's index")
	return r.disk.Remove(files.IndexDir())
}
