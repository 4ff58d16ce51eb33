package cluster

// A follower that stays away past retention. It follows the reckoning, which needs the whole log.

import (
	"fmt"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/dledger"
)

// outstayRetention keeps a follower down until its leader has none of the entries that it has.
// That member must then start again at the leader's oldest entry, and be fit to lead.
func (a *actor) outstayRetention() {
	a.logf("EPISODE: a follower stays away past retention")
	a.count("episodes: a follower stays away past retention")
	m := a.slave()
	a.halt(m)
	a.away = m
	a.followLog()
	left := a.logEnd
	a.changeSpares()
	a.lookUp(a.operator, mainTopic)
	a.sendOfEachKind()
	for range 8 { // two segments
		a.insist("fill the log", func() answer {
			filler := a.compose(mainTopic, 0)
			filler.size = segmentSize / 4
			return a.sendBy(a.operator, filler)
		})
	}
	a.awaitDeliveries()
	a.expireLogs(left)
	if a.oneIn(4) {
		a.wipe(m)
	}
	a.start(m)
	a.awaitWholeGroup()
	a.away = nil
	a.within(time.Minute, "the member that was away cannot lead", func() string {
		if code := a.transferLeadTo(m); code != dledger.OK {
			return code.String()
		}
		return ""
	})
	a.sendOfEachKind()
	a.awaitWholeGroup()
	a.audit()
}

// sendOfEachKind sends to each topic, and to the waiting rooms.
func (a *actor) sendOfEachKind() {
	p := a.producers[0]
	a.lookUp(p.client, mainTopic)
	var parts []func(*actor)
	for _, topic := range userTopics() {
		for _, send := range []func(*actor, *producer, *sent){(*actor).sendBatch, (*actor).sendDelayed, (*actor).sendTimer, (*actor).sendHalf} {
			m := a.compose(topic, a.random.Int32N(2))
			parts = append(parts, func(a *actor) { send(a, p, m) })
		}
	}
	a.together(parts...)
}

// expireLogs has the members that run delete their logs up to the first record after an offset.
func (a *actor) expireLogs(past int64) {
	next := a.log[slices.IndexFunc(a.log, func(e entry) bool { return e.position > past })]
	for _, m := range without(a.brokers, a.away) {
		keepFor := func(hours string) {
			a.insist("set fileReservedTime", func() answer {
				return a.order(m.addr, protocol.NewRequest(protocol.UpdateBrokerConfig, nil, []byte("fileReservedTime="+hours)))
			})
		}
		keepFor("0")
		a.within(drainLimit, "the log does not expire", func() string {
			a.followLog()
			a.order(m.addr, request(protocol.DeleteExpiredCommitLog, nil, nil))
			if a.recordAt(m, next.position) != nil {
				return fmt.Sprintf("%v still has %v", m, next)
			}
			return ""
		})
		keepFor("72")
	}
	a.keptFrom = a.logEnd - a.logEnd%segmentSize
}
