package clients

import (
	"time"

	"github.com/goddard-mq/goddard/protocol/body"
)

const (
	noticeBurst    = 10
	noticeInterval = time.Second
)

// notices paces the rounds in which a consumer group's members are told to rebalance.
//
// A notice says only that something has changed, and each member then asks for the
// list of members. One round therefore serves for all the changes before it. With a round
// for every change, n members that start together would cost n²/2 notices and lists.
//
// A group has a token bucket of noticeBurst rounds, which gains one each noticeInterval.
// A change takes a token and starts a round at once. If there is no token, the round
// starts when the next one comes, and all the changes until then share it. A round stops
// taking changes before it tells anyone, so the last change is always followed by a notice.
//
// The change itself tells a group of at most one stride, and so the notices precede
// its reply, as on Java. A larger group's round runs on a goroutine of its own.
type notices struct {
	full time.Time   // when the bucket will have all its tokens again
	next *time.Timer // of the round that has not started yet, or nil
}

// take takes a token, and returns how long it is until that token is there.
func (n *notices) take(now time.Time) (wait time.Duration) {
	if n.full.Before(now) {
		n.full = now
	}
	n.full = n.full.Add(noticeInterval)
	return max(0, n.full.Sub(now)-noticeBurst*noticeInterval)
}

func (n *notices) stop() {
	if n.next != nil {
		n.next.Stop()
	}
}

// rebalance has a group's members told to share its queues out again. The caller holds the lock.
func (t *Table) rebalance(name string, r *roster) {
	if !r.notify || r.model == body.Broadcasting || len(r.members) == 0 || r.notices.next != nil {
		return
	}
	if wait := r.notices.take(time.Now()); wait > 0 || len(r.members) > stride {
		r.notices.next = time.AfterFunc(wait, func() { t.runRound(name, r) })
		return
	}
	for peer := range r.members {
		t.tell(peer, name)
	}
}

func (t *Table) runRound(name string, r *roster) {
	t.mu.Lock()
	r.notices.next = nil
	t.mu.Unlock()
	var peers []Peer
	t.walk(r, func(m member) { peers = append(peers, m.Peer) })
	for _, peer := range peers {
		t.tell(peer, name)
	}
}

func (t *Table) tell(peer Peer, group string) {
	// A member that misses it still rebalances on its own timer.
	if err := peer.Rebalance(group); err != nil {
		t.log.Debug("rebalance notice not sent", "group", group, "error", err)
	}
}
