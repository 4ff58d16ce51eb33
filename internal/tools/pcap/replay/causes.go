package replay

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/internal/logging"
	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/protocol"
)

// A mismatch is one unexplained difference in one reply.
type mismatch struct {
	*exchange
	compare.Difference
	want, got *protocol.Frame
}

// findCause returns why a difference proves nothing, or no cause if it stands. Each
// cause needs evidence in the capture, and covers only the values that it can reach.
func (p *player) findCause(x *exchange, got *protocol.Frame, difference compare.Difference) (Cause, string) {
	if got == nil {
		return "", ""
	}
	d := mismatch{x, difference, x.reply.Frame, got}
	if reason := p.accessAdministration(d); reason != "" {
		return Access, reason
	}
	if got.Code == protocol.RequestCodeNotSupported {
		return "", ""
	}
	if cause, reason := p.absence(d); cause != "" {
		return cause, reason
	}
	for _, kind := range []struct {
		cause  Cause
		reason func(mismatch) string
	}{
		{Consequence, p.consequence}, {Load, p.load}, {Layout, p.layout}, {Layout, p.sharedWithSlaves}, {Race, p.race},
		{Pace, p.timing}, {Outage, p.afterOutage}, {Outage, p.undecided}, {Outage, p.stalled},
		{EarlierState, p.earlierState}, {Pace, p.pace}, {Pace, p.expired},
	} {
		if reason := kind.reason(d); reason != "" {
			return kind.cause, reason
		}
	}
	return p.heldPops(d)
}

func (d mismatch) inBody() bool { return d.Path == "body" || strings.HasPrefix(d.Path, "body/") }

// names reports whether a step of the path is a name, or a queue or an offset of it.
func (d mismatch) names(name string) bool {
	for _, form := range []string{"/%s/", `"%s"`, "/%s@", "@%s/"} {
		if strings.Contains(d.Path+"/", fmt.Sprintf(form, name)) {
			return true
		}
	}
	return false
}

// captureLacks and replayLacks report which side is without something that the other has.
func (d mismatch) captureLacks() bool {
	return d.Want == compare.Absent || (d.Path == "code" && isNotFound(d.want.Code))
}

func (d mismatch) replayLacks() bool {
	return d.Got == compare.Absent || (d.Path == "code" && isNotFound(d.got.Code))
}

func isNotFound(code protocol.Code) bool {
	switch code {
	case protocol.TopicNotExist, protocol.QueryNotFound, protocol.SubscriptionNotExist, protocol.SubscriptionNotLatest,
		protocol.SubscriptionGroupNotExist, protocol.ConsumerNotOnline,
		protocol.SystemError: // which is how Java says that a group has no members
		return true
	}
	return false
}

// reaches reports whether a table can decide the mismatchd value.
func (d mismatch) reaches(t table) bool {
	code := d.code()
	switch {
	case t == messages && (isPull(code) || code == protocol.GetMaxOffset):
		return d.Path != "code" || (!d.failed() && !compare.IsError(d.got))
	case isPull(code) || isSend(code) || code == protocol.UpdateConsumerOffset:
		if t == members && (d.answered(protocol.TopicNotExist) || d.got.Code == protocol.TopicNotExist) {
			return false
		}
		return d.Path == "code" && (d.captureLacks() || d.replayLacks() || t != members)
	case code == protocol.Heartbeat:
		return d.Path == "fields/IS_SUB_CHANGE"
	case t == members && code == protocol.QueryConsumerOffset:
		return false
	}
	return d.Path == "code" || d.inBody() || strings.HasPrefix(d.Path, "fields/")
}

// concerns reports whether the mismatchd value is about a change's row.
func (d mismatch) concerns(read subject, c change) bool {
	if (c.table == messages || c.table == offsets) && d.queue != nil && c.by.queue != nil && d.queue != c.by.queue {
		return false
	}
	return d.reaches(c.table) && (read.name != anyRow || c.name == allRows || c.table == messages ||
		d.names(c.name) || strings.Contains(d.Path, "ataVersion"))
}

func (p *player) hasDiverged(x *exchange) bool {
	return p.divergence(x, func(table) bool { return true }) != nil
}

func (p *player) divergence(x *exchange, reaches func(table) bool) *exchange {
	about := x.reads
	if x.stored != nil {
		about = append(slices.Clip(about), x.subject(messages, x.topic))
	}
	for _, s := range about {
		for _, row := range s.rows() {
			if first := p.diverged[row]; first != nil && reaches(s.table) {
				return first
			}
		}
	}
	return nil
}

func (p *player) consequence(d mismatch) string {
	first := p.divergence(d.exchange, func(t table) bool {
		if t == messages && d.stored != nil {
			return d.Path == "fields/queueOffset"
		}
		return d.reaches(t)
	})
	if first == nil {
		return ""
	}
	return fmt.Sprintf("only one side carried out %s", first)
}

func (x *exchange) String() string {
	if x.isHangUp() {
		return "the end of connection c" + strconv.Itoa(x.conn.ID)
	}
	return fmt.Sprintf("%s #%d", x.request.Frame.Name(), x.request.Number)
}

var (
	// slaveAddress includes the id -1, which a Java member of a DLedger group has until it has a role.
	slaveAddress  = regexp.MustCompile(`/brokerAddrs/-?[1-9]\d*$`)
	replicaStatus = regexp.MustCompile(`^body/(haConnectionInfo/\d+|inSyncSlaveNums)$`)
	// ownSetting matches the settings that tell where a server is.
	ownSetting = regexp.MustCompile(`^body/(brokerIP\d|bindAddress|namesrvAddr|metricsPromExporterHost|(haL|l)istenPort|\w*(Path|Home|Dir)\w*)$`)
)

func (p *player) layout(d mismatch) string {
	switch code := d.code(); {
	case d.Path == "code" && d.wasSlowToConfirm() && d.got.Code == protocol.Success:
		return "the captured broker's slave did not confirm it, and the replay has no slaves"
	case p.isOfDLedger(d):
		return "the replay's broker is in no DLedger group"
	case code == protocol.GetBrokerConfig || code == protocol.GetNamesrvConfig:
		if ownSetting.MatchString(d.Path) {
			return "the replay's server has its own addresses and paths"
		}
		key := strings.TrimPrefix(d.Path, "body/")
		value, isFixed := fixedBrokerSettings[key]
		if code == protocol.GetNamesrvConfig {
			value, isFixed = fixedNamesrvSettings[key]
		}
		if !p.opts.isExternal() && (isFixed && d.Got == value || key == "diskFreeBytesFloor") {
			return "the replay's server runs alone, without access control, and on a temporary store"
		}
	case isPull(code):
		if d.Path == "code" && d.got.Code == protocol.PullNotFound && d.wasAnsweredAsSlave() && p.findBroker(d.conn.server.name, true) != nil {
			return "the captured broker had just become a slave"
		}
	case code == protocol.GetBrokerHAStatus:
		if replicaStatus.MatchString(d.Path) {
			return "the replay has no slaves"
		}
	case code == protocol.UpdateBrokerConfig:
		if !p.opts.isExternal() && d.Path == "remark" && strings.HasSuffix(d.Got, "without a config file") {
			return "the replay's broker does not save its settings"
		}
	case p.registers || !isRouteQuery(code):
	case slaveAddress.MatchString(d.Path) && d.Got == compare.Absent, p.isActingMaster(d), p.hasOnlySlaves(d):
		return "the replay has no slaves"
	case d.replayLacks():
		for _, b := range p.servers {
			if b.isMaster() && b.addr == "" && (!strings.Contains(d.Path, "Datas/") || d.names(b.name)) {
				return fmt.Sprintf("no address was given for %s", b)
			}
		}
	}
	return ""
}

// race finds a change that only one side had made when it answered.
func (p *player) race(d mismatch) string {
	if isCheckCount(d.Difference) {
		return checkCountReason
	}
	if reason := cmp.Or(p.relayedEarlier(d), d.pickedQueues()); reason != "" {
		return reason
	}
	for _, read := range d.reads {
		// Order accounts for what these saw of their queue, wherever it can.
		if _, ordered := d.seen(); ordered && read.table == messages && !d.misplaced {
			continue
		}
		for _, c := range slices.Backward(p.changesNear(read, d.began, d.ended)) {
			if c.by != d.exchange && d.concerns(read, c) && d.raced(c) {
				return "it raced with " + c.cause()
			}
		}
	}
	return ""
}

func (d mismatch) raced(c change) bool {
	if c.by.first > d.first {
		// The replay has yet to make it, and the captured server may have. But a
		// heartbeat that overlapped a pull can overtake it in the replay too, since
		// a pull that may be held is not waited for.
		overtook := isPull(d.code()) && c.by.code() == protocol.Heartbeat && c.by.began.Before(d.ended) && d.captureLacks()
		return overtook || d.mirrored().lacksEffectOf(c)
	}
	if c.by.postponed && d.mirrored().lacksEffectOf(c) {
		return true
	}
	pending := c.by.last > d.first || c.isBackground()
	if s := c.by.stored; s != nil && c.table == messages && d.code() != protocol.QueryMessage {
		pending = s.seenAt == 0 || s.seenAt > d.first
	}
	return pending && d.lacksEffectOf(c)
}

func (c change) cause() string {
	if c.table == routes && c.by.conn.server.isBroker {
		return fmt.Sprintf("the registration that follows %s", c.by)
	}
	return c.by.String()
}

// mirrored returns the mismatch with its sides exchanged.
func (d mismatch) mirrored() mismatch {
	d.Want, d.Got, d.want, d.got = d.Got, d.Want, d.got, d.want
	return d
}

// lacksEffectOf reports whether the captured value can be from before a change,
// and the replay's from after it.
func (d mismatch) lacksEffectOf(c change) bool {
	switch {
	case c.table == messages && d.misplaced, d.code() == protocol.Heartbeat:
		return true
	case c.effect == adds:
		want, wantErr := strconv.ParseInt(d.Want, 10, 64)
		got, gotErr := strconv.ParseInt(d.Got, 10, 64)
		return d.captureLacks() || (c.table == messages && d.Path != "code" && wantErr == nil && gotErr == nil && want < got)
	case c.effect == removes:
		return d.replayLacks()
	}
	return !d.replayLacks() || c.table == locks || c.name == allRows
}

// lockLifetime is Java's default.
const lockLifetime = time.Minute

func (p *player) pace(d mismatch) string {
	if p.opts.Pace || d.began.Sub(p.began) < lockLifetime {
		return ""
	}
	if d.code() == protocol.LockBatchMQ && d.inBody() && d.Got == compare.Absent {
		return "a lock may have had time to expire, which it has only at the captured pace"
	}
	return ""
}

func quoted(name string) string { return logging.Printable(fmt.Sprintf("%.255s", name)) }
