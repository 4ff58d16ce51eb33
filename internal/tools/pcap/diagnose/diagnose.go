// Package diagnose has the rules that find the causes of an incident in a
// capture. Package cause has their wording.
//
// A Finder sees each event once, in order. Each file holds one family of rules,
// with the tables that it needs and the findings so far. A finding becomes a cause
// only at the end of the capture, because later traffic may clear it or explain it,
// and because a client often gives its id only after it has shown the trouble.
// Every table has a limit, so memory does not grow with the capture.
package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol"
)

// Limits on what the rules remember.
const (
	maxCauses  = 50      // of each kind
	maxEntries = 1 << 14 // of each table
)

// Finder looks for causes. It is not safe for concurrent use.
type Finder struct {
	peers        map[int]*peer // by connection; the reader limits how many are open
	servers      *servers
	outages      *outages
	routes       *routes
	refusals     *refusals
	members      *members
	rebalances   *rebalances
	progress     *progress
	retries      *retries
	transactions *transactions
	delays       *delays
	updates      *updates
	elections    *elections
	pushes       *pushes
	losses       *losses
}

// New returns a Finder that has seen nothing.
func New() *Finder {
	l := &losses{}
	s := newServers(l)
	p := newProgress(s, l)
	return &Finder{
		peers: map[int]*peer{}, servers: s, outages: newOutages(s, l), routes: newRoutes(s, l), refusals: newRefusals(s),
		members: newMembers(l), rebalances: newRebalances(l), progress: p, retries: newRetries(p, l),
		transactions: newTransactions(l), delays: newDelays(s, l), updates: newUpdates(l),
		elections: newElections(l), pushes: newPushes(l), losses: l,
	}
}

// Add takes the capture's next event.
func (f *Finder) Add(e *capture.Event) {
	if e.Kind == capture.DialFailed {
		f.outages.dialFailed(e)
		return
	}
	p := f.peers[e.Conn.ID]
	if p == nil {
		p = &peer{conn: e.Conn}
		f.peers[e.Conn.ID] = p
	}
	if e.Number > 0 && e.FromClient {
		p.toServer = e.Number
	} else if e.Number > 0 {
		p.toClient = e.Number
	}
	switch e.Kind {
	case capture.Closed:
		f.outages.closed(e)
		f.members.closed(e, p)
		delete(f.peers, e.Conn.ID)
	case capture.Opened:
		f.outages.opened(e)
	case capture.Gap, capture.Skipped:
		p.lossy = true
		if e.Why == capture.Lost || e.Why == capture.SnapLength {
			p.lastGap = e.Time
		}
	case capture.Stalled:
		f.delays.stalled(e, p)
	case capture.Unanswered:
		if !f.isSuperseded(e, p) {
			f.outages.unanswered(e, p)
		}
	case capture.Replication:
		f.delays.replicated(e, p)
	case capture.Frame, capture.Partial:
		f.frame(e, p)
	case capture.CallPart:
		f.call(e, p)
	case capture.GoAway:
		f.servers.goingAway(e)
	}
}

func (f *Finder) frame(e *capture.Event, p *peer) {
	if e.Kind == capture.Partial {
		p.lossy = true
	}
	if !e.FromClient {
		f.outages.heard(e)
	}
	switch {
	case e.DLedger != nil:
		f.betweenMembers(e, p)
	case !e.Frame.IsResponse():
		f.request(e, p)
	case e.Request != nil:
		p.heard = true
		f.reply(e, p)
	}
}

func (f *Finder) betweenMembers(e *capture.Event, p *peer) {
	switch {
	case e.DLedger.Err != nil:
	case !e.Frame.IsResponse():
		f.servers.addressed(e)
		f.elections.request(e)
	case e.Request != nil && e.Request.DLedger.Err == nil:
		p.heard = true
		if traffic.Push(e.Request) != nil {
			p.answeredPush = max(p.answeredPush, e.Request.Number)
		}
		f.elections.reply(e)
		f.pushes.reply(e)
	}
}

// isSuperseded reports whether an unanswered request is a push that a healthy Java member drops:
// one that was waiting when the term changed, or when the leader began to compare again.
func (f *Finder) isSuperseded(e *capture.Event, p *peer) bool {
	push := traffic.Push(e.Request)
	return push != nil && (p.answeredPush > e.Request.Number || f.elections.isOver(push))
}

func (f *Finder) request(e *capture.Event, p *peer) {
	switch e.Frame.Code {
	case protocol.Heartbeat:
		if beat := traffic.Heartbeat(e); beat != nil {
			f.members.heartbeat(e, p, beat)
			f.routes.subscribed(beat)
		}
	case protocol.UnregisterClient:
		f.members.unregistered(e, p)
	case protocol.PullMessage, protocol.LitePullMessage:
		f.progress.pull(e, p)
	case protocol.UpdateConsumerOffset:
		f.progress.update(e, p)
	case protocol.InvokeBrokerToResetOffset, protocol.ResetConsumerClientOffset, protocol.CloneGroupOffset, protocol.DeleteSubscriptionGroup:
		f.progress.reset(e)
	case protocol.CheckTransactionState:
		f.transactions.checked(e, p)
	case protocol.EndTransaction:
		f.transactions.ended(e, p)
	case protocol.DeleteTopicInNamesrv, protocol.DeleteTopicInBroker:
		f.routes.deleted(e)
	case protocol.RegisterBroker:
		f.servers.registered(e)
	case protocol.UnregisterBroker:
		f.servers.unregistered(e)
	}
}

func (f *Finder) reply(e *capture.Event, p *peer) {
	f.delays.replied(e, p)
	if traffic.Failed(e) {
		f.servers.refused(e)
		f.refusals.add(e, p)
	}
	switch request := e.Request.Frame; request.Code {
	case protocol.SendMessage, protocol.SendMessageV2, protocol.SendBatchMessage:
		f.routes.sent(e)
		f.retries.sentBack(e, p)
	case protocol.ConsumerSendMsgBack:
		f.retries.sentBack(e, p)
	case protocol.PullMessage, protocol.LitePullMessage:
		f.progress.pulled(e, p)
		f.retries.delivered(e, p)
	case protocol.PopMessage:
		f.retries.delivered(e, p)
	case protocol.QueryConsumerOffset:
		f.progress.queried(e, p)
	case protocol.GetRouteInfoByTopic:
		f.routes.answered(e)
	case protocol.GetBrokerClusterInfo:
		f.servers.listed(e)
	case protocol.GetConsumerListByGroup:
		ids := memberList(e)
		f.members.listed(e, ids)
		f.rebalances.list(e, ids)
	case protocol.UpdateBrokerConfig, protocol.UpdateNamesrvConfig, protocol.UpdateControllerConfig:
		f.updates.answered(e, p)
	}
}

// Finish returns the causes, with the likeliest root first, and sentences about
// what is no cause but is worth knowing. end is the time of the last packet.
// All of the text is safe to print.
func (f *Finder) Finish(end time.Time) (causes []cause.Cause, notes []string) {
	causes, notes = f.outages.finish(end)
	elections, changes := f.elections.finish()
	causes = slices.Concat(causes, elections, f.pushes.causes(), f.routes.causes(), f.refusals.causes(), f.members.causes(), f.rebalances.causes(),
		f.progress.causes(), f.retries.causes(), f.transactions.causes(end), f.delays.causes(), f.updates.causes())
	slices.SortStableFunc(causes, func(a, b cause.Cause) int { return slices.Compare(a.Frames, b.Frames) })
	cause.Sort(causes)
	counts := map[cause.Kind]int{}
	causes = slices.DeleteFunc(causes, func(c cause.Cause) bool {
		counts[c.Kind]++
		f.losses.causes = f.losses.causes || counts[c.Kind] > maxCauses
		return counts[c.Kind] > maxCauses
	})
	return causes, slices.Concat(notes, changes, f.losses.notes())
}

// losses is what the limits have cost.
type losses struct {
	causes bool
	tables []string // what the entries of each full table are
}

func (l *losses) forgot(what string) {
	if !slices.Contains(l.tables, what) {
		l.tables = append(l.tables, what)
	}
}

func (l *losses) notes() (notes []string) {
	if l.causes {
		notes = append(notes, fmt.Sprintf("only the first %d likely causes of each kind are listed", maxCauses))
	}
	for _, what := range l.tables {
		notes = append(notes, "the capture has more "+what+" than the search for causes can follow, so it may have missed some")
	}
	return notes
}
