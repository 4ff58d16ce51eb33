// Package election is the controller's state machine: which brokers each group has,
// which is master and which are in sync. It does no I/O and reads no clock.
//
// A decision is a function from a [Group] to the next, which it returns without
// changing anything. The leader puts that in Raft's log as a [Change], so a log
// means the same whatever rules a later release decides by.
package election

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/goddard-mq/goddard/protocol/body"
)

// Limits on what brokers can make a controller keep.
const (
	MaxGroups  = 10_000
	MaxMembers = 32 // of one group
	maxText    = 255
)

// A Group is a master and its slaves. Once shared it never changes. Its JSON is part
// of the store's format.
type Group struct {
	Cluster string   `json:"cluster"`
	Name    string   `json:"name"`
	NextID  int64    `json:"nextId"`
	Members []Member `json:"members"` // in the order of their ids
	// Master is 0 if there is none, and otherwise is in InSync. Epoch grows whenever it
	// changes, and is 0 before the first election.
	Master int64 `json:"master"`
	Epoch  int32 `json:"epoch"`
	// InSync holds members' ids, in order. SetEpoch grows whenever it is set.
	InSync   []int64 `json:"inSync"`
	SetEpoch int32   `json:"inSyncEpoch"`

	// Earlier releases ignore the rest, and drop it when they lead.

	Mark Mark `json:"mark,omitzero"`
	// Former holds the rest of the in-sync set from which the master was elected, until
	// the set changes. They can still be elected if the master never begins its term.
	Former []int64 `json:"formerInSync,omitempty"`
	// Learned says that an earlier quorum gave ids in this group, which brokers may still
	// bring. Recovering says that the group's master is not yet known. See recover.go.
	Learned    bool `json:"learned,omitempty"`
	Recovering bool `json:"recovering,omitempty"`
}

// A Member is a broker that has been given an id.
type Member struct {
	ID   int64  `json:"id"`
	Addr string `json:"addr"`
	// CheckCode tells a repeated claim of the id from another broker's.
	CheckCode string `json:"checkCode,omitempty"`
}

func (g *Group) find(id int64) (int, bool) {
	return slices.BinarySearchFunc(g.Members, id, func(m Member, id int64) int { return cmp.Compare(m.ID, id) })
}

// Has reports whether id is a member's. g may be nil.
func (g *Group) Has(id int64) bool {
	if g == nil {
		return false
	}
	_, found := g.find(id)
	return found
}

// Addr returns a member's address, or "" for any other id.
func (g *Group) Addr(id int64) string {
	if i, found := g.find(id); found {
		return g.Members[i].Addr
	}
	return ""
}

// IDs lists the members' ids.
func (g *Group) IDs() []int64 {
	ids := make([]int64, len(g.Members))
	for i, m := range g.Members {
		ids[i] = m.ID
	}
	return ids
}

// SyncStateSet returns the in-sync set as peers get it.
func (g *Group) SyncStateSet() body.SyncStateSet {
	return body.SyncStateSet{Members: g.InSync, Epoch: g.SetEpoch}
}

func (g *Group) clone() *Group {
	next := *g
	next.Members, next.InSync, next.Former = slices.Clone(g.Members), slices.Clone(g.InSync), slices.Clone(g.Former)
	return &next
}

// Check returns the first invariant or limit that g breaks.
func (g *Group) Check() error {
	err := cmp.Or(CheckName("the broker name", g.Name), CheckName("the cluster name", g.Cluster))
	for i, m := range g.Members {
		err = cmp.Or(err, CheckName("a broker's address", m.Addr), checkText("a check code", m.CheckCode))
		if m.ID < body.FirstReplicaID || (i > 0 && m.ID <= g.Members[i-1].ID) {
			err = cmp.Or(err, fmt.Errorf("broker id %d is below 1, repeated or out of order", m.ID))
		}
	}
	for i, id := range g.InSync {
		if !g.Has(id) || (i > 0 && id <= g.InSync[i-1]) {
			err = cmp.Or(err, fmt.Errorf("in-sync id %d is no member's, repeated or out of order", id))
		}
	}
	switch {
	case err != nil:
		return err
	case len(g.Members) == 0 || len(g.Members) > MaxMembers:
		return fmt.Errorf("a group must have 1 to %d brokers; remove those that are gone with mqadmin cleanBrokerMetadata", MaxMembers)
	case g.Master != 0 && !slices.Contains(g.InSync, g.Master):
		return fmt.Errorf("master %d is not in the in-sync set", g.Master)
	case g.Epoch < 0 || g.SetEpoch < 0 || g.NextID < body.FirstReplicaID:
		return errors.New("an epoch or the next broker id is out of range")
	case g.Mark.Epoch < 0 || g.Mark.Offset < 0:
		return errors.New("the mark is out of range")
	case len(g.Former) > MaxMembers || slices.ContainsFunc(g.Former, func(id int64) bool { return !g.Has(id) }):
		return errors.New("a former in-sync id is no member's")
	case g.Recovering && g.Master != 0:
		return errors.New("a group that is recovering has a master")
	case g.Epoch == 0 && len(g.InSync) > 0:
		return errors.New("brokers are in sync before the first election")
	}
	return nil
}

// CheckName refuses a name that the controller would not keep.
func CheckName(what, name string) error {
	if name == "" {
		return fmt.Errorf("%s is missing", what)
	}
	return checkText(what, name)
}

func checkText(what, text string) error {
	if len(text) > maxText || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return fmt.Errorf("%s must be at most %d bytes of UTF-8, without control characters", what, maxText)
	}
	return nil
}

// A Change replaces one group. Its JSON is part of the store's format.
type Change struct {
	// After is the revision of the table that the change was decided on.
	After uint64 `json:"after"`
	Name  string `json:"name"`
	Group *Group `json:"group"` // nil removes it
}

// A Table is every group. The zero value is empty. Its JSON is a snapshot's format.
type Table struct {
	Revision uint64            `json:"revision"` // counts the changes
	Groups   map[string]*Group `json:"groups"`   // by name
}

// Apply makes a change, unless another has come since it was decided. That happens
// when a leader gave up waiting for a change that then took effect.
func (t *Table) Apply(c Change) (applied bool) {
	if c.After != t.Revision {
		return false
	}
	t.Revision++
	if c.Group == nil {
		delete(t.Groups, c.Name)
		return true
	}
	if t.Groups == nil {
		t.Groups = map[string]*Group{}
	}
	t.Groups[c.Name] = c.Group
	return true
}
