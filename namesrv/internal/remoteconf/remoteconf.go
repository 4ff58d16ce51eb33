// Package remoteconf owns how the name server and the controller answer a peer that
// changes their settings.
package remoteconf

import (
	"errors"
	"log/slog"
	"net/netip"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
)

// Refusal logs the error of an update that package conf was asked for, and returns what
// the peer is to be told. It returns nil if the change is to take effect, as it does
// when only the config file could not be written.
func Refusal(log *slog.Logger, peer netip.AddrPort, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, conf.ErrReadOnly) {
		log.Warn("a change of settings will be lost at the next start", "cause", err)
		return nil
	}
	log.Warn("refused a change of settings", "peer", peer, "cause", err)
	if errors.Is(err, conf.ErrForbidden) {
		return protocol.Errorf(protocol.NoPermission, "%v", err)
	}
	return err
}
