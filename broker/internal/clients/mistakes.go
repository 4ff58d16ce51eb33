package clients

// The two mistakes by which a consumer group misses messages: members that have one
// client id, and members that have different subscriptions.

import (
	"container/list"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

// declaration is what one member's last full heartbeat subscribed to.
type declaration struct {
	digest uint64
	brief  string // for the log
}

func declare(subscriptions []body.SubscriptionData) declaration {
	var parts []string
	for _, s := range subscriptions {
		// Only push consumers subscribe to the retry topic.
		if !strings.HasPrefix(s.Topic, message.RetryPrefix) {
			parts = append(parts, s.Topic+": "+s.Expression)
		}
	}
	slices.Sort(parts)
	text, hash := strings.Join(parts, "; "), fnv.New64a()
	_, _ = hash.Write([]byte(text)) // it never fails
	return declaration{hash.Sum64(), fmt.Sprintf("%.120s", text)}
}

// An index lists the peers that have each key, so that a member is compared with
// the others without a walk.
type index[K comparable] map[K]*list.List

// add returns the peer's place, by which it is removed.
func (x *index[K]) add(key K, peer Peer) *list.Element {
	if *x == nil {
		*x = index[K]{}
	}
	if (*x)[key] == nil {
		(*x)[key] = list.New()
	}
	return (*x)[key].PushBack(peer)
}

func (x *index[K]) remove(key K, place *list.Element) {
	if place == nil {
		return
	}
	peers := (*x)[key]
	peers.Remove(place)
	if peers.Len() == 0 {
		delete(*x, key)
	}
}

// compareMembers warns of both mistakes, each time that a member joins or changes its subscriptions.
func (t *Table) compareMembers(group string, r *roster, peer Peer, mine declaration) {
	me := r.members[peer]
	if me.declared == mine {
		return
	}
	r.byDeclaration.remove(me.declared, me.declaredPlace)
	me.declared, me.declaredPlace = mine, r.byDeclaration.add(mine, peer)
	r.members[peer] = me

	for place := r.byID[me.ID].Front(); place != nil; place = place.Next() {
		if place != me.idPlace {
			t.log.Warn("two members of a group have one client id, so some queues will go unread: give each its own instance name",
				"group", group, "client", me.ID, "peer", peer.RemoteAddr(), "otherPeer", place.Value.(Peer).RemoteAddr())
			break
		}
	}
	for declared, peers := range r.byDeclaration {
		if declared != mine {
			other := r.members[peers.Front().Value.(Peer)]
			t.log.Warn("members of a group have different subscriptions, so what is read depends on who holds a queue: give each its own group",
				"group", group, "client", me.ID, "subscriptions", mine.brief, "otherClient", other.ID, "otherSubscriptions", declared.brief)
			break
		}
	}
}
