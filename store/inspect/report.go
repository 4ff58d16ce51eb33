package inspect

import (
	"fmt"
	"slices"

	"github.com/goddard-mq/goddard/store"
)

// A Remedy is what repairs a problem.
type Remedy string

// The remedies. A damaged file is best restored from a replica or a backup.
const (
	// Patch, Cut and Rebuild are those of [Repair]. Cut also serves wherever Patch does.
	Patch   Remedy = "patch"
	Cut     Remedy = "cut"
	Rebuild Remedy = "rebuild"
	// ByHand means that the problem's text says what to do.
	ByHand Remedy = "manual"
)

// A Problem is damage, or without a remedy, a warning.
type Problem struct {
	Part   string `json:"part"` // store, log, ledger, queue, index or metadata
	File   string `json:"file,omitempty"`
	Text   string `json:"text"`
	Remedy Remedy `json:"remedy,omitempty"`
}

// Lost are messages of one queue whose records are damaged, up to but not including To.
type Lost struct {
	Topic string `json:"topic"`
	Queue int32  `json:"queue"`
	From  int64  `json:"from"`
	To    int64  `json:"to"`
}

// maxListed limits a report's problems, gaps and losses, each.
const maxListed = 1000

// A Report is what Verify found.
type Report struct {
	Root string `json:"root"`
	// State is running, stopped or crashed. ServedBy is goddard or java.
	State    string `json:"state"`
	ServedBy string `json:"servedBy"`

	// Ledger is nil for an ordinary store.
	Ledger *store.LedgerState `json:"ledger,omitempty"`

	LogStart   int64 `json:"logStart"`
	LogEnd     int64 `json:"logEnd"`
	Records    int64 `json:"records"`
	Queues     int   `json:"queues"`
	IndexFiles int   `json:"indexFiles"` // that were checked

	Problems []Problem `json:"problems"`
	Unlisted int       `json:"unlistedProblems"`
	// Remedies are those that the problems call for, listed or not.
	Remedies []Remedy `json:"remedies"`

	Gaps         []Gap  `json:"gaps"`
	Lost         []Lost `json:"lost"`
	LostMessages int64  `json:"lostMessages"`
	// RecordsAfterDamage are the whole ones that a cut would take out of service.
	RecordsAfterDamage int64 `json:"recordsAfterDamage"`
}

// Damaged reports whether any problem is more than a warning.
func (r *Report) Damaged() bool { return len(r.Remedies) > 0 }

// Needs reports whether a problem calls for a remedy.
func (r *Report) Needs(remedy Remedy) bool { return slices.Contains(r.Remedies, remedy) }

func (r *Report) add(part, file string, remedy Remedy, format string, args ...any) {
	if remedy != "" && !r.Needs(remedy) {
		r.Remedies = append(r.Remedies, remedy)
	}
	if len(r.Problems) == maxListed {
		r.Unlisted++
		return
	}
	r.Problems = append(r.Problems, Problem{part, file, fmt.Sprintf(format, args...), remedy})
}

// State returns "running", "stopped" or "crashed".
func (s *Store) State() string {
	switch {
	case s.Running:
		return "running"
	case s.Clean:
		return "stopped"
	}
	return "crashed"
}

// ServedBy returns "goddard" or "java", for the last to open the store.
func (s *Store) ServedBy() string {
	if s.Ours {
		return "goddard"
	}
	return "java"
}
