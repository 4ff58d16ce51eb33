package suite

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// A sharedCluster starts for the first job that needs it, and stops after
// the last.
type sharedCluster struct {
	*Cluster
	start func() error
	users atomic.Int64
	// turn is held for writing by a job that runs alone. A job takes Java's
	// before Goddard's.
	turn sync.RWMutex
}

// share gives each job its clusters, and returns them all.
func (r *runner) share(ctx context.Context, jobs []*job) []*sharedCluster {
	var all []*sharedCluster
	byKey := map[string]*sharedCluster{}
	for _, j := range jobs {
		for _, l := range j.target.clusters {
			key := fmt.Sprintf("%q", []string{
				l.nameServer.Name(), l.broker.Name(), l.partner, j.Pool, j.NameServer.String(), j.Broker.String(),
			})
			c := byKey[key]
			if c == nil {
				c = &sharedCluster{Cluster: &Cluster{run: r, runtime: r.Shared}}
				c.start = sync.OnceValue(func() error { return c.boot(ctx, l, j.Scenario) })
				byKey[key] = c
				all = append(all, c)
			}
			c.users.Add(1)
			j.shared = append(j.shared, c)
		}
	}
	return all
}

func (c *sharedCluster) boot(ctx context.Context, l topology, s Scenario) error {
	nameServer, err := c.add(ctx, report.NameServer, "namesrv-1", s.NameServer)
	if err != nil {
		return err
	}
	if err := nameServer.start(ctx, l.nameServer); err != nil {
		return err
	}
	broker, err := c.add(ctx, report.Broker, "broker-a", s.Broker)
	if err != nil {
		return err
	}
	if err := broker.installFiles(s.BrokerFiles); err != nil {
		return err
	}
	if err := broker.start(ctx, l.broker); err != nil {
		return err
	}
	if s.Clients != 0 {
		warmUp(ctx, broker, remoting.Config{Sign: signing(s.Credentials)})
	}
	err = awaitRegistration(ctx, nameServer, broker)
	if err != nil && !l.hasGoddard() {
		return javaError{err}
	}
	return err
}

// warmUp takes a broker's first send, which is slow in Java. The Go client
// would repeat it after a fixed 3 s, and the message would be stored twice.
func warmUp(ctx context.Context, broker *Node, config remoting.Config) {
	fields := protocol.Fields{}.With("producerGroup", "warm_up").With("topic", ClusterName).With("queueId", "0").
		With("defaultTopic", "TBW102").With("defaultTopicQueueNums", "1").
		With("sysFlag", "0").With("flag", "0").With("bornTimestamp", "0")
	// Judging sends is for the scenarios.
	_, _ = call(ctx, broker, protocol.NewRequest(protocol.SendMessage, fields, []byte("warm-up")), config)
}

func (c *sharedCluster) release() {
	if c.users.Add(-1) == 0 {
		// Nobody is left to tell, and a local host's Close cannot fail.
		_ = c.close()
	}
}
