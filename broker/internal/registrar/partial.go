package registrar

import (
	"context"
	"time"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
)

// settingsLife is how long a name server's settings are believed, since an operator can change them.
const settingsLife = time.Second

// registerChanges sends only the topics that have changed since the last registration over
// this connection. If done is false, the name server needs the whole table instead.
//
// Every name server adds and replaces the topics that a registration lists, keeps the others,
// and records its version. Having done so it ignores the whole table under that version. So a
// part is sent only if all of these hold:
//
//   - The identity is the one that was registered, and the table can name its changes since.
//   - The name server does not have deleteTopicWithBrokerRegistration, with which Java would
//     drop every topic that is not listed.
//   - The name server has just confirmed that it holds the version that was registered.
//
// A deleted topic is simply left out, as it is from a whole table. Tools remove its route.
func (l *link) registerChanges(ctx context.Context) (done bool, err error) {
	id := l.Identity()
	if id != l.registered.Identity {
		return false, nil
	}
	part, serial := l.cfg.Topics.Since(l.registered.serial)
	if serial == l.registered.serial {
		return true, nil // an earlier attempt has covered what this one was asked for
	}
	if part == nil || !l.keepsUnlisted(ctx) || !l.hasVersion(ctx, l.registered.version()) {
		return false, nil
	}
	now := content{id, serial, part.DataVersion}
	return true, l.send(ctx, now, l.encode(now, part.Topics, true))
}

// keepsUnlisted reports whether the name server is known to keep the topics that a
// registration leaves out.
func (l *link) keepsUnlisted(ctx context.Context) bool {
	if time.Since(l.settingsRead) < settingsLife {
		return l.keeps
	}
	l.keeps, l.settingsRead = false, time.Now()
	resp, err := l.call(ctx, protocol.NewRequest(protocol.GetNamesrvConfig, nil, nil))
	if err != nil {
		return false
	}
	settings, err := conf.ParseProperties(resp.Body)
	if _, isNameServer := settings["kvConfigPath"]; err != nil || !isNameServer {
		return false
	}
	prunes, hasSetting := settings["deleteTopicWithBrokerRegistration"] // which 4.x lacks
	l.keeps = !hasSetting || prunes == "false"
	return l.keeps
}
