package replay

import (
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// Servers make requests of their clients too: a notice that a group has changed,
// a check on a transaction, a question from an administrator.

// answerer gives a server the captured client's replies, in turn for each code.
func answerer(calls []*exchange) func(*protocol.Frame) *protocol.Frame {
	replies := map[protocol.Code][]*protocol.Frame{}
	for _, x := range calls {
		if code := x.request.Frame.Code; x.reply != nil {
			replies[code] = append(replies[code], x.reply.Frame)
		}
	}
	return func(request *protocol.Frame) *protocol.Frame {
		left := replies[request.Code]
		if len(left) == 0 {
			return remoting.NotSupported(request)
		}
		replies[request.Code] = left[1:]
		return left[0]
	}
}

// expect waits for the replay's server to make the request that the captured one did.
func (p *player) expect(x *exchange) {
	c, want := x.conn, x.request.Frame
	cause, reason := p.callCause(c, want, x.began, true)
	if want.Code == protocol.CheckTransactionState {
		cause, reason = p.capturedCheckCause(x)
	}
	var got *protocol.Frame
	if c.link != nil {
		p.fence(c)
		if want.Code != protocol.CheckTransactionState { // which may have come long before, in the capture's time
			p.reportUnclaimed(c, x.began.Add(-lag))
		}
		patience := p.patience
		// Goddard's notices come before the fence, so one that it may lack is not awaited.
		if cause != "" || (!p.opts.isExternal() && p.judgeCall(c, want, nil, "", "").Verdict == Explained) {
			patience = 0
		} else if want.Code == protocol.CheckTransactionState {
			// It comes on the broker's timer.
			patience += x.began.Sub(p.began)
		}
		if got = p.claim(c, want, patience); got == nil && patience > 0 {
			shorten(&p.patience)
		}
	}
	if got != nil && want.Code == protocol.CheckTransactionState {
		c.server.rewriter.values[halfHandle(want.Fields.Get("commitLogOffset"), want.Fields.Get("tranStateTableOffset"))] = got.Fields.Get("tranStateTableOffset")
	}
	p.report(x, p.judgeCall(c, c.server.rewriter.call(want), got, cause, reason))
}

func (p *player) judgeCall(c *conn, want, got *protocol.Frame, cause Cause, reason string) Outcome {
	checkedBefore := false
	if want != nil && want.Code == protocol.CheckTransactionState {
		place := logPlace{server: c.server, key: want.Fields.Get("commitLogOffset")}
		checkedBefore = p.checked[place]
		p.checked[place] = checkedBefore || got != nil
	}
	differences := c.server.comparer.Requests(want, got)
	if want != nil && want.Code == protocol.CheckTransactionState {
		c.server.byStoringRelease(want, records(protocol.ViewMessageByID, want), differences, func(as *protocol.Frame) []compare.Difference {
			return c.server.comparer.Requests(as, got)
		})
	}
	return verdict(got, differences, func(d compare.Difference) (Cause, string) {
		if d.Path == "code" {
			return cause, reason
		}
		if isCheckCount(d) {
			return Race, checkCountReason
		}
		if checkedBefore && copyOfHalf.MatchString(d.Path) {
			return Race, "the captured broker had checked that copy of the half message before, as it may after a restart"
		}
		return "", ""
	})
}

func (p *player) claim(c *conn, want *protocol.Frame, patience time.Duration) *protocol.Frame {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	for {
		i := slices.IndexFunc(p.unclaimed[c], func(h heard) bool {
			return h.frame.Code == want.Code && h.frame.Fields.Get("consumerGroup") == want.Fields.Get("consumerGroup") &&
				(want.Code != protocol.CheckTransactionState || h.frame.Fields.Get("msgId") == want.Fields.Get("msgId"))
		})
		if i >= 0 {
			got := p.unclaimed[c][i].frame
			p.unclaimed[c] = slices.Delete(p.unclaimed[c], i, i+1)
			return got
		}
		if len(p.unclaimed[c]) >= maxHeard {
			return nil
		}
		select {
		case h := <-c.link.heard:
			p.unclaimed[c] = append(p.unclaimed[c], h)
		case <-timer.C:
			return nil
		case <-c.link.closed:
			return nil
		}
	}
}

// reportUnclaimed judges the requests which the replay's server made before a
// captured time, and the captured one did not.
func (p *player) reportUnclaimed(c *conn, before time.Time) {
	for len(c.link.heard) > 0 {
		p.unclaimed[c] = append(p.unclaimed[c], <-c.link.heard)
	}
	p.unclaimed[c] = slices.DeleteFunc(p.unclaimed[c], func(h heard) bool {
		if !h.at.Before(before) {
			return false
		}
		cause, reason := p.callCause(c, h.frame, h.at, false)
		if h.frame.Code == protocol.CheckTransactionState {
			cause, reason = p.ownCheckCause(c, h)
		}
		if cause == "" && p.wasHeldBack(c, h) {
			cause, reason = Pace, "the group changed so often that a broker held a notice back"
		}
		o := p.judgeCall(c, nil, h.frame, cause, reason)
		if o.Server = c.server.String(); len(p.result.Outcomes) > 0 {
			o.order = p.result.Outcomes[len(p.result.Outcomes)-1].order
		}
		p.result.Outcomes = append(p.result.Outcomes, o)
		return true
	})
}

// Goddard tells a group at once of noticeBurst changes in a row, and then of one a second.
const noticeBurst = 10

// A memberChange is when a group's members changed, in the capture and in the replay.
type memberChange struct{ captured, real time.Time }

// wasHeldBack reports whether a notice came just after more changes to its group than a broker
// tells of at once, on the clock of either side. It may then be one that was put off.
func (p *player) wasHeldBack(c *conn, h heard) bool {
	all := p.memberChanges[subject{members, c.server, h.frame.Fields.Get("consumerGroup")}]
	n := sort.Search(len(all), func(i int) bool { return all[i].real.After(h.real) })
	if h.frame.Code != protocol.NotifyConsumerIDsChanged || n < noticeBurst {
		return false
	}
	// So many changes in so short a time outrun the allowance of one a second.
	for count := noticeBurst; count <= min(n, maxHeard); count++ {
		first, within := all[n-count], time.Duration(count-noticeBurst+1)*time.Second+lag
		if h.real.Sub(first.real) < within || h.at.Sub(first.captured) < within {
			return true
		}
	}
	return false
}

// callCause returns why a server's request may be on one side only.
func (p *player) callCause(c *conn, request *protocol.Frame, at time.Time, captured bool) (Cause, string) {
	b, group := c.server, request.Fields.Get("consumerGroup")
	if request.Code != protocol.NotifyConsumerIDsChanged {
		if captured && c.MidStream && !p.hasHeartbeat(c) {
			return EarlierState, "it goes to a client whose heartbeat came before the capture"
		}
		if captured && p.lacksRequestBehind(b, request.Code, at) {
			return EarlierState, "it passes on a request that is not in the capture"
		}
		return "", ""
	}
	about := subject{members, b, group}
	if first := p.diverged[about]; first != nil {
		return Consequence, fmt.Sprintf("only one side carried out %s", first)
	}
	if b.isDownNear(at) {
		return Outage, "the captured broker was losing its clients, or taking them over"
	}
	if reason := p.stalledMember(b, group, at.Add(-defaultExpiry), at); reason != "" {
		return Outage, reason
	}
	// Who is told of one change depends on whether the other has been made.
	near := p.changesNear(about, at, at.Add(lag))
	for i, first := range near {
		for _, second := range near[i+1:] {
			if first.by.conn != second.by.conn && (first.by.last > second.by.first || first.isBackground()) && first.by.began.Before(second.by.ended) {
				return Race, fmt.Sprintf("%s raced with %s", first.by, second.by)
			}
		}
		if first.by.postponed || first.by.conn == c && first.by.isHangUp() {
			return Race, "it raced with " + first.by.String()
		}
	}
	switch {
	case !captured && p.ended.Sub(at) < lag:
		return Race, "it raced with the end of the capture"
	case b.isNew(b.groups[group]):
	case captured && (len(near) == 0 || c.MidStream), !captured && (c.MidStream || b.lossy):
		return EarlierState, fmt.Sprintf("%s had members before the capture, or out of its view", quoted(group))
	}
	return "", ""
}

// passedOn gives the requests that make a broker send each of these to a client.
var passedOn = map[protocol.Code][]protocol.Code{
	protocol.ConsumeMessageDirectly:      {protocol.ConsumeMessageDirectly},
	protocol.GetConsumerRunningInfo:      {protocol.GetConsumerRunningInfo},
	protocol.ResetConsumerClientOffset:   {protocol.InvokeBrokerToResetOffset},
	protocol.GetConsumerStatusFromClient: {protocol.InvokeBrokerToGetConsumerStatus},
	protocol.PushReplyMessageToClient:    {protocol.SendReplyMessage, protocol.SendReplyMessageV2},
}

// lacksRequestBehind reports whether a broker passed something on that no captured client had just asked for.
func (p *player) lacksRequestBehind(b *server, code protocol.Code, at time.Time) bool {
	if passedOn[code] == nil {
		return false
	}
	// A client waits for a few seconds at most, so an older request is not the one.
	const longest = time.Minute
	from := sort.Search(len(p.exchanges), func(i int) bool { return at.Sub(p.exchanges[i].began) < longest })
	for _, x := range p.exchanges[from:] {
		if x.began.After(at) {
			break
		}
		if x.conn.server == b && slices.Contains(passedOn[code], x.code()) && (x.reply == nil || at.Sub(x.ended) < lag) {
			return false
		}
	}
	return true
}

// hasHeartbeat reports whether a connection has made itself known in the replay.
func (p *player) hasHeartbeat(c *conn) bool { return p.told[fact{kind: heartbeatOfClient, conn: c}] }
