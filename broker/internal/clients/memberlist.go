package clients

import (
	"slices"
	"sync"

	"github.com/goddard-mq/goddard/protocol/body"
)

// A MemberList is the client ids of a consumer group's members, in order. After a notice
// every member asks for it, so the group keeps it until the next join or leave, and all
// who ask share it. Nobody changes one.
type MemberList struct {
	IDs []string

	encode  sync.Once
	encoded []byte
}

// Encoded returns what encode makes of the ids, which the callers share too. So they must
// all pass the same function.
func (l *MemberList) Encoded(encode func(ids []string) []byte) []byte {
	l.encode.Do(func() {
		// The table's limit counts each id twice. Ids that need many escapes are encoded each time.
		room := 0
		for _, id := range l.IDs {
			room += len(id) + entryBytes/16
		}
		if encoded := encode(l.IDs); len(encoded) <= room {
			l.encoded = encoded
		}
	})
	if l.encoded == nil {
		return encode(l.IDs)
	}
	return l.encoded
}

// MemberList returns a consumer group's, or nil if the group has no member. The list
// reflects every join and leave that came before the call.
func (t *Table) MemberList(group string) *MemberList {
	for {
		r := t.roster(Group{group, true})
		if r == nil {
			return nil
		}
		// A list is empty only if its members were all replaced while it was made.
		if list := t.listOf(r); len(list.IDs) > 0 {
			return list
		}
	}
}

func (t *Table) listOf(r *roster) *MemberList {
	r.listing.Lock()
	defer r.listing.Unlock()
	t.mu.RLock()
	list, count := r.list, len(r.members)
	t.mu.RUnlock()
	if list != nil {
		return list
	}
	list = &MemberList{IDs: make([]string, 0, count)}
	version := t.walk(r, func(m member) { list.IDs = append(list.IDs, m.ID) })
	slices.Sort(list.IDs)
	t.mu.Lock()
	defer t.mu.Unlock()
	if version == r.version {
		r.list = list
	}
	return list
}

// ConsumerIDs returns the ids of a consumer group's MemberList, which the caller must not change.
func (t *Table) ConsumerIDs(group string) []string {
	if list := t.MemberList(group); list != nil {
		return list.IDs
	}
	return nil
}

// Broadcasters returns the client ids of a group that broadcasts, and otherwise nil.
func (t *Table) Broadcasters(group string) []string {
	if _, model := t.Subscription(group, ""); model != body.Broadcasting {
		return nil
	}
	return slices.Compact(slices.Clone(t.ConsumerIDs(group)))
}
