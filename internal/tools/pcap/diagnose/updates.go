package diagnose

import (
	"net/netip"
	"regexp"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol"
)

// riskyKey finds a setting that decides where Java writes its config, or which script it runs.
var riskyKey = regexp.MustCompile(`(?m)^[ \t]*(rocketmqHome|filterServerNums|brokerConfigPath|configStorePath|kvConfigPath)[ \t]*[=: ]`)

// updates finds remote changes to such settings.
type updates struct {
	found *findings[netip.Addr, riskyUpdate] // by client
}

type riskyUpdate struct {
	count, accepted int
	frames          []int64
	key             string
	peer            *peer
}

func newUpdates(l *losses) *updates { return &updates{newFindings[netip.Addr, riskyUpdate](l)} }

func (u *updates) answered(e *capture.Event, p *peer) {
	match := riskyKey.FindSubmatch(e.Request.Frame.Body)
	if match == nil {
		return
	}
	f, isNew := u.found.about(e.Conn.Client.Addr())
	if isNew {
		f.frames, f.key, f.peer = []int64{e.Request.Number, e.Number}, string(match[1]), p
	}
	f.count++
	if e.Frame.Code == protocol.Success {
		f.accepted++
	}
}

func (u *updates) causes() (causes []cause.Cause) {
	for _, f := range u.found.all() {
		causes = append(causes, with(cause.RiskyUpdate(f.peer.name(), f.key), f.count, f.frames,
			"The first such update went to %s. Of %d, the servers accepted %d.", f.peer.conn.Server, f.count, f.accepted))
	}
	return causes
}
