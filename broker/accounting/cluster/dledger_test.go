package cluster

// DLedger mode: its settings, its table of episodes, and what the operator asks the members.

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/dledger"
)

func dledgerMode() mode {
	return mode{
		choose: (*world).chooseDLedgerGroup, episodes: dledgerEpisodes(),
		brokerFaults: []fault{(*actor).failDisk, (*actor).fillDisk, (*actor).holdMetadata},
		findGap:      (*actor).findGapInLedgers, elect: (*actor).transferLead, frameSize: dledger.HeaderSize,
		resignsWhilePaused: true, masterLimit: 10 * time.Second, slaveLimit: 2 * time.Second,
	}
}

func dledgerEpisodes() []choice[episode] {
	return []choice[episode]{
		{4, episode{"the master fails", (*actor).loseMaster}},
		{1, episode{"a slave fails", (*actor).loseSlave}},
		{2, episode{"the master is cut off from all but its clients", (*actor).strandMaster}},
		{2, episode{"the group is split", (*actor).splitGroup}},
		{2, episode{"a disk dies", (*actor).loseDisk}},
		{1, episode{"a disk fills up", (*actor).runOutOfRoom}},
		{2, episode{"the operator transfers the lead", (*actor).transferLeadAround}},
		{2, episode{"the only members with the newest entries fail", (*actor).loseBareMajority}},
		{3, episode{"the leader fails while metadata is held back", (*actor).loseLeaderAheadOfMetadata}},
		{2, episode{"a member returns with less", (*actor).loseLedger}},
		{2, episode{"a member with less starts first", (*actor).loseLedgerAndStartFirst}},
		{1, episode{"everything loses power", (*actor).blackOut}},
		{6, episode{"a storm", (*actor).storm}},
	}
}

func (m *machine) memberID() string { return m.own["dLegerSelfId"] }

func (m *machine) memberAddr() string { return netip.AddrPortFrom(m.host, 40911).String() }

func (w *world) chooseDLedgerGroup() {
	w.chooseBrokers(pick[byte](w, 3, 3, 3, 3, 5))
	w.allAck, w.minInSync, w.expires = true, len(w.brokers)/2+1, w.oneIn(6)
	w.patience = pick[time.Duration](w, 3, 3, 6) * time.Second // a follower's for its leader, or a leader's for a majority
	var peers, preferred []string
	for i, m := range w.brokers {
		m.own = map[string]string{"dLegerSelfId": fmt.Sprint("n", i+1)}
		peers = append(peers, m.memberID()+"-"+m.memberAddr())
	}
	for _, i := range w.random.Perm(len(w.brokers))[:pick(w, 0, 0, 0, 1, 1, 2)] {
		w.preferred, preferred = append(w.preferred, w.brokers[i]), append(preferred, w.brokers[i].memberID())
	}
	w.settings["enableDLegerCommitLog"], w.settings["dLegerGroup"], w.settings["dLegerPeers"] = "true", brokerName, strings.Join(peers, ";")
	w.settings["cleanFileForciblyEnable"] = "false" // a full disk must leave the log for the audit
	w.set(len(preferred) > 0, "preferredLeaderId", strings.Join(preferred, ";"))
}

// findGapInLedgers wants a leader that every other member follows, and a preferred one if there is any.
func (a *actor) findGapInLedgers() string {
	before, _, _ := a.logged()
	if len(before) == 0 {
		return "no member has been elected"
	}
	leader := a.master()
	if len(a.preferred) > 0 && !slices.Contains(a.preferred, leader) {
		return fmt.Sprintf("%v leads, and %v should", leader, a.preferred)
	}
	if master := a.lookUp(a.operator, "TBW102").master(); master != leader.addr {
		return fmt.Sprintf("the name server has the master %q, and %v leads", master, leader)
	}
	if gap := a.findGapAmong(leader, without(a.brokers, leader)); gap != "" {
		return gap
	}
	if after, _, _ := a.logged(); len(after) != len(before) {
		return "the leader keeps changing"
	}
	return ""
}

// findGapAmong wants some followers to have, after a moment, all that their leader has now.
func (a *actor) findGapAmong(leader *machine, followers []*machine) string {
	end := a.replicationOf(leader).MasterEnd
	a.sleep(200 * time.Millisecond)
	status := a.replicationOf(leader)
	for _, m := range followers {
		hasAll := func(link body.SlaveLink) bool { return link.Addr == m.memberAddr() && link.Acked >= end }
		if end == 0 || !slices.ContainsFunc(status.Slaves, hasAll) {
			return fmt.Sprintf("%v lacks the log of %v up to %d: %+v", m, leader, end, status)
		}
	}
	return ""
}

// replicationOf returns the zero value if the broker does not say.
func (a *actor) replicationOf(m *machine) (status body.HAStatus) {
	if r := a.ask(a.operator, m.addr, protocol.GetBrokerHAStatus, nil, nil); r.ok() {
		a.decodeBody(r, &status)
	}
	return status
}

func (a *actor) transferLead() { a.transferLeadTo(a.slave()) }

// transferLeadTo sends request 51005 to the last leader, and returns its outcome.
func (a *actor) transferLeadTo(successor *machine) dledger.Code {
	leader := a.master()
	elections, _, _ := a.logged()
	term, err := strconv.ParseInt(elections[len(elections)-1].epoch, 10, 64)
	a.must(err)
	transfer := &dledger.Transfer{
		Head: dledger.Head{Group: brokerName, To: leader.memberID(), Term: term, Code: dledger.OK},
		Old:  leader.memberID(), Successor: successor.memberID(),
	}
	a.logf("operator: TRANSFERS the lead from %v to %v", leader, successor)
	reply := dledger.Head{Code: dledger.NetworkError}
	if r := a.call(a.operator, leader.memberAddr(), dledger.Request(dledger.TransferLeadership, transfer), callTimeout); r.is(dledger.Answered) {
		a.decodeBody(r, &reply)
	}
	a.logf("operator: the transfer: %v", reply.Code)
	a.count("transfers with the outcome " + reply.Code.String())
	return reply.Code
}

// transferLeadAround has changes of leader follow each other closely.
func (a *actor) transferLeadAround() {
	for range 1 + a.random.IntN(4) {
		a.transferLead()
		a.sleepUpTo(pick(a.world, 300*time.Millisecond, 5*time.Second))
	}
}
