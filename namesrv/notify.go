package namesrv

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/namesrv/internal/routes"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const (
	// maxNotices bounds the queue. A broker that misses a notice learns the same
	// from its periodic look at its group.
	maxNotices  = 1024
	dialTimeout = time.Second
)

// notifier tells brokers that the lowest id of their group has changed. Java dials
// them while it holds the routes' lock; this has a goroutine of its own.
type notifier struct {
	log    *slog.Logger
	client *remoting.Client
	queue  chan *routes.Notice
}

func newNotifier(wire remoting.Config) *notifier {
	return &notifier{log: wire.Log, client: remoting.NewClient(wire, nil), queue: make(chan *routes.Notice, maxNotices)}
}

// notify queues a notice, if there is one and they are on. s.mu is held, so notices
// leave in the order of the changes.
func (s *Server) notify(notice *routes.Notice) {
	if notice == nil || !s.cfg.Load().NotifyMinBrokerIDChanged {
		return
	}
	select {
	case s.notifier.queue <- notice:
	default:
		s.log.Warn("dropped a notice of a group's lowest id: too many are waiting", "to", notice.To)
	}
}

func (n *notifier) run(ctx context.Context) {
	defer func() { _ = n.client.Close() }()
	for {
		select {
		case <-ctx.Done():
			return
		case notice := <-n.queue:
			n.send(ctx, notice)
		}
	}
}

func (n *notifier) send(ctx context.Context, notice *routes.Notice) {
	dialing, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	var sends sync.WaitGroup
	for _, addr := range notice.To {
		sends.Go(func() {
			req := protocol.NewRequest(protocol.NotifyMinBrokerIDChange, header.Encode(&notice.MinBrokerIDChange), nil)
			if err := n.client.Notify(dialing, addr, req); err != nil && ctx.Err() == nil {
				n.log.Warn("could not tell a broker of its group's lowest id", "addr", addr, "cause", err)
			}
		})
	}
	sends.Wait()
}
