package broker

// The first part of a stop, for a master that was elected.

import (
	"context"
	"time"
)

// resignPatience limits it. Clients refresh their routes every 30 s.
const resignPatience = 35 * time.Second

// resign has a master hand over to a slave, and then forward sends while they keep coming.
// A broker that has no successor or reaches no controller returns at once.
func (b *Broker) resign() {
	ctx, cancel := context.WithTimeout(b.unhurried, resignPatience)
	defer cancel()
	for range 2 { // the new master may be stopped too, and hand the role back
		b.group.Resign(ctx)
		b.forwarder.Linger(ctx, b.role.IsMaster)
		if !b.role.IsMaster() || !b.forwarder.RoutesMayBeStale() {
			return
		}
	}
}

// Hurry keeps Close from waiting for a successor, or for producers to move to it.
func (b *Broker) Hurry() { b.hurry() }
