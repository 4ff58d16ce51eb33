package stats

// What a member knows of its DLedger group, as metrics and as runtime figures. A group has
// a fixed, short list of members, so their ids can be labels.

import (
	"strconv"

	"github.com/goddard-mq/goddard/broker/internal/quorum"
	"github.com/goddard-mq/goddard/broker/internal/raft"
	"github.com/goddard-mq/goddard/internal/metrics"
	"github.com/goddard-mq/goddard/protocol/body"
)

// isReplicating reports whether a follower takes the leader's entries. Only then is its lag known.
func isReplicating(p raft.Peer) bool { return p.Following && p.Matched }

func lagOf(p raft.Peer, leader *quorum.Report) (entries, bytes int64) {
	last := leader.Log.Last
	return max(0, last.Index-p.Match.Index), max(0, last.End-p.Match.End)
}

func (rep *Reporter) collectDLedger(s *metrics.Scrape) {
	view := rep.cfg.DLedger()
	if view == nil {
		return
	}
	own := func(name, help string, value float64) { s.Gauge(name, help).Add(value, "member", view.Self) }
	s.Gauge("goddard_dledger_role", "Always 1.").Add(1, "member", view.Self, "role", view.Role.String(), "leader", view.Leader)
	own("goddard_dledger_term", "The member's term, which elections raise.", float64(view.Term))
	own("goddard_dledger_has_leader", "1 if the member knows of a leader.", metrics.Flag(view.Leader != ""))
	own("goddard_dledger_refilling", "1 while the member may lack entries that it had acknowledged.", metrics.Flag(view.Refilling))
	own("goddard_dledger_last_index", "The index of the member's last entry.", float64(view.Log.Last.Index))
	own("goddard_dledger_committed_index", "The highest index that the member knows to be committed.", float64(view.Committed))
	for _, p := range view.Peers {
		s.Gauge("goddard_dledger_follower_replicating", "1 if a follower takes the leader's entries.").Add(metrics.Flag(isReplicating(p)), "follower", p.ID)
		if isReplicating(p) {
			entries, bytes := lagOf(p, view)
			s.Gauge("goddard_dledger_follower_lag_entries", "Entries of the leader's log that a follower lacks.").Add(float64(entries), "follower", p.ID)
			s.Gauge("goddard_dledger_follower_lag_bytes", "Bytes of the leader's log that a follower lacks.").Add(float64(bytes), "follower", p.ID)
		}
	}
}

func (rep *Reporter) reportDLedger(r report) {
	view := rep.cfg.DLedger()
	if view == nil {
		return
	}
	r[body.DLedgerSelfID], r[body.DLedgerRole], r[body.DLedgerLeaderID] = view.Self, view.Role.String(), view.Leader
	r[body.DLedgerRefilling] = strconv.FormatBool(view.Refilling)
	r.whole(body.DLedgerTerm, view.Term)
	r.whole(body.DLedgerEndIndex, view.Log.Last.Index)
	r.whole(body.DLedgerCommittedIndex, view.Committed)
	for _, p := range view.Peers {
		r[body.DLedgerReplicating+p.ID] = strconv.FormatBool(isReplicating(p))
		if isReplicating(p) {
			entries, bytes := lagOf(p, view)
			r.whole(body.DLedgerLagEntries+p.ID, entries)
			r.whole(body.DLedgerLagBytes+p.ID, bytes)
		}
	}
}
