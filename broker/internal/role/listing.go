package role

// How the name servers list a broker whose role is elected.

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/registrar"
	"github.com/goddard-mq/goddard/protocol/body"
)

// routesPatience limits how long a former master stays in the routes as the master. The name
// servers are asked every routesPeriod meanwhile.
const routesPatience, routesPeriod = 3 * time.Second, 100 * time.Millisecond

// listing is the part that the modes with elections share.
type listing struct {
	*parts
	// listedAsMaster says that the broker last registered as the master.
	listedAsMaster atomic.Bool
}

func (l *listing) registerAs(id int64) {
	l.listedAsMaster.Store(id == body.MasterID)
	l.Registrar.Change(func(identity *registrar.Identity) { identity.Header.BrokerID, identity.Withheld = id, false })
}

// promptAsSlave leaves a former master's new topics to registerAsSlave. They may have come before
// that has withheld the broker, and a registration as master would then displace the new master.
func (l *listing) promptAsSlave() {
	if !l.listedAsMaster.Load() {
		l.Registrar.Prompt()
	}
}

// registerAsSlave first waits while the name servers give this broker as the master. A client
// that found no master would fail its sends until its next refresh.
func (l *listing) registerAsSlave(ctx context.Context, id int64) {
	if l.listedAsMaster.Load() {
		l.awaitRoutes(ctx)
	}
	if ctx.Err() == nil {
		l.registerAs(id)
	}
}

func (l *listing) awaitRoutes(ctx context.Context) {
	// Once it has the new master's topic table, a registration as master would displace that one.
	l.Registrar.Change(func(identity *registrar.Identity) { identity.Withheld = true })
	ctx, cancel := context.WithTimeout(ctx, routesPatience)
	defer cancel()
	for listed := true; listed; {
		members, _ := l.Cluster.Members(ctx) // clients get no routes from name servers that do not answer
		// The pause after the last answer is for the name servers that did not give it.
		listed = pause(ctx, routesPeriod) && members[body.MasterID] == l.Addr()
	}
}

// awaitReplacement waits until a master that has handed over is no longer listed as the master.
func (l *listing) awaitReplacement(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, routesPatience)
	defer cancel()
	for l.listedAsMaster.Load() && !l.Current.IsMaster() && pause(ctx, lookPeriod) {
	}
}
