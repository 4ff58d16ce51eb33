package replay

import (
	"regexp"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/header"
)

// An excuse is why a whole reply is not comparable, when the capture alone shows that.
//
// A request that has one is not sent unless sent is set. The captured server did not
// carry it out, and a server that did would be in another state for the rest of the replay.
type excuse struct {
	cause  Cause
	reason string
	sent   bool
	// reply holds a captured reply which does not say whether the request took effect. The
	// exchange is then planned as one that had no reply.
	reply *capture.Event
}

// A refusal is a reply that follows from a server's condition, and not from the request or
// from any state that a replay builds. Each code has other uses, which are compared, so
// the remark must match too.
type refusal struct {
	codes  []protocol.Code
	remark *regexp.Regexp
	cause  Cause
	reason string
	// inDoubt says that the request may have taken effect all the same.
	inDoubt bool
	// after is how long the reply must have taken, if that tells this refusal from another.
	after time.Duration
}

func refused(cause Cause, reason, remark string, codes ...protocol.Code) refusal {
	return refusal{codes: codes, remark: regexp.MustCompile(remark), cause: cause, reason: reason}
}

func (r refusal) doubted() refusal {
	r.inDoubt = true
	return r
}

func (r refusal) late(after time.Duration) refusal {
	r.after = after
	return r
}

// majorityWait is a little under the 2.5 s for which a DLedger leader waits for its followers.
const majorityWait = 2400 * time.Millisecond

const (
	accessReason   = "access control refused it, and a replay runs without the captured users and their rights"
	stoppingReason = "the captured server was stopping, and the replay's servers run throughout"
	busyReason     = "the captured server was too busy to take it"
	diskReason     = "the captured broker's disk was full or had failed"
	roleReason     = "the captured broker was not a master with enough replicas"
	doubtReason    = "the captured broker could not tell whether it would last"
)

// refusals are tried in order.
var refusals = []refusal{
	// Goddard's, Java's of ACL 1.0, and Java's of ACL 2.0.
	refused(Access, accessReason, `^([^"]*: )?access denied: |^the request was forwarded by a broker that`, protocol.SystemError, protocol.NoPermission),
	refused(Access, accessReason, `^org\.apache\.rocketmq\.(acl\.common\.Acl|auth\.\w+\.exception\.\w+)Exception`, protocol.SystemError, protocol.NoPermission),
	refused(Access, accessReason, `^(User:.* (has no permission to access |(is )?not found\.|is disabled\.)|username cannot be null|check signature failed|`+
		`Auth(entic|oriz)ation failed)`, protocol.NoPermission),

	refused(Outage, stoppingReason, ``, protocol.GoAway),
	refused(Outage, stoppingReason, `^the broker is stopping|^the message was not stored: .*the store is closed`, protocol.ServiceNotAvailable),
	refused(Outage, stoppingReason, `^store getMessage return null|^the store is closed`, protocol.SystemError),
	refused(Outage, "the captured name server had just started", `^name server not ready`, protocol.SystemError),

	refused(Layout, doubtReason, `^the message may be lost`, protocol.ServiceNotAvailable).doubted(),
	refused(Layout, doubtReason, `^the change was made on this broker, but a failover`, protocol.SystemError).doubted(),
	refused(Layout, roleReason, `^only a master serves|(not|no longer) the master|has lost touch with the controller|keeps no queue locks|would not outlast a failover`,
		protocol.ServiceNotAvailable),
	refused(Layout, roleReason, `has lost touch with a majority of its DLedger group`, protocol.ServiceNotAvailable, protocol.SystemError),
	// Java's DLedger leader has stored the message, and gives up in words that otherwise mean that it has not.
	refused(Layout, doubtReason, `^in-sync replicas not enough|^\[PC_SYNCHRONIZED\]`, protocol.SystemError).late(majorityWait).doubted(),
	refused(Layout, roleReason, `in-sync replicas not enough`, protocol.SystemError),

	refused(Load, diskReason, `^the message was not stored: .*(disk|could not be erased)`, protocol.ServiceNotAvailable),
	refused(Load, diskReason, `^create mapped file failed|the disk is full`, protocol.SystemError),
	refused(Load, "the captured broker's store took no writes, as when its disk is full or it is stopping",
		`^[Ss]ervice not available now`, protocol.ServiceNotAvailable),
	refused(Load, busyReason, `busy|flow control|too many requests|(the|their) limit`, protocol.SystemBusy),
	refused(Load, busyReason, `^\[\w+\](broker|system) busy|^OS page cache busy|is under flow control`, protocol.SystemError),
	refused(Load, busyReason, ``, protocol.FlowControl),
}

// refusalIn returns the refusal that a reply is, or nil.
func refusalIn(reply *capture.Event) *refusal {
	if reply == nil {
		return nil
	}
	for i := range refusals {
		if r := &refusals[i]; slices.Contains(r.codes, reply.Frame.Code) && r.remark.Match(reply.Frame.Remark) && (r.after == 0 || reply.Latency() >= r.after) {
			return r
		}
	}
	return nil
}

func (s *script) findRefusals() {
	for _, x := range s.exchanges {
		r := refusalIn(x.reply)
		if r == nil || x.code() == 0 {
			continue
		}
		x.excuse = &excuse{cause: r.cause, reason: r.reason}
		switch {
		case r.inDoubt:
			x.excuse.reply, x.reply = x.reply, nil
		case r.cause == Outage && x.pullFlag(header.PullMayWait) && x.answered(protocol.ServiceNotAvailable):
			// The broker had made the pull's commit before it held it.
			x.excuse.sent = true
		}
	}
	s.findSilentRefusals()
}

// A right is what access control decides on.
type right struct {
	server             *server
	user, topic, group string
	sends              bool
}

func (x *exchange) right() right {
	return right{x.conn.server, x.field(acl.AccessKeyField), x.topic, x.group, isSend(x.code())}
}

// findSilentRefusals finds the one-way requests that access control must have dropped:
// it refused the last two-way request that needed the same right.
func (s *script) findSilentRefusals() {
	denied := map[right]bool{}
	for _, x := range s.exchanges {
		switch {
		case x.code() == 0 || x.topic == "":
		case x.reply != nil:
			denied[x.right()] = x.excuse != nil && x.excuse.cause == Access
		case x.request.Frame.IsOneWay() && denied[x.right()]:
			x.skip = "one-way requests that need a right which access control had just refused"
		}
	}
}

// managesAccess reports whether a request reads or changes the accounts of ACL 1.0, or
// the users and policies of ACL 2.0.
func managesAccess(code protocol.Code) bool {
	return code >= protocol.UpdateAndCreateACLConfig && code <= protocol.GetBrokerClusterACLConfig ||
		code >= protocol.AuthCreateUser && code <= protocol.AuthListACL
}

// accessAdministration finds a request about users, which the replay's own brokers lack.
func (p *player) accessAdministration(d mismatch) string {
	if !managesAccess(d.code()) || p.opts.isExternal() || !d.conn.server.isBroker || d.answered(protocol.RequestCodeNotSupported) {
		return ""
	}
	return "it manages access control, and a replay runs without that"
}

// wasSlowToConfirm reports whether a send was stored, but not synced or copied in time.
func (x *exchange) wasSlowToConfirm() bool {
	return (isSend(x.code()) || x.code() == protocol.EndTransaction) &&
		(x.answered(protocol.FlushDiskTimeout) || x.answered(protocol.SlaveNotAvailable) && x.stored != nil || x.answered(protocol.FlushSlaveTimeout))
}

// load covers the code of a reply that is otherwise compared.
func (p *player) load(d mismatch) string {
	switch {
	case d.Path != "code":
	case d.answered(protocol.FlushDiskTimeout) && d.got.Code == protocol.Success:
		return "the captured broker's disk did not sync in time"
	case d.answered(protocol.PollingFull) && d.got.Code == protocol.PollingTimeout:
		return "the captured broker had too many pops waiting"
	}
	return ""
}
