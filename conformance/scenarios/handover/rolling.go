package handover

// The procedure of docs/guides/migrating.md, there and back.

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/tools/check"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/store/inspect"
)

// A pair is a master and its slave.
type pair struct {
	name          string
	synchronous   bool
	master, slave *suite.Node
}

func (p *pair) settings(own oracle.Settings) oracle.Settings {
	settings := oracle.Settings{
		"mappedFileSizeCommitLog": strconv.Itoa(1 << 20), "maxHashSlotNum": "1000", "maxIndexNum": "100000",
		// Java registers no more often, and stops sooner with one revive queue.
		"registerNameServerPeriod": "10000", "reviveQueueNum": "1",
	}
	if p.synchronous {
		maps.Copy(settings, oracle.Settings{"brokerRole": "SYNC_MASTER", "totalReplicas": "2", "inSyncReplicas": "2"})
	}
	maps.Copy(settings, own)
	return settings
}

type rollout struct {
	*suite.T
	pairs        []*pair
	topic, probe *suite.Topic
	traffic      *traffic
}

func rolling(t *suite.T) {
	r := &rollout{T: t, pairs: []*pair{{name: "broker-a", synchronous: true}, {name: "broker-b"}}}
	t.AddNameServer(t.Java(), nil)
	t.AddNameServer(t.Java(), nil)
	r.eachPair(func(p *pair) { p.master = t.AddBroker(t.Java(), p.name, p.settings(nil)) })
	r.topic, r.probe = t.Topic(2), t.Topic(1)
	r.eachPair(func(p *pair) {
		p.slave = t.AddBroker(t.Java(), p.name, p.settings(oracle.Settings{"brokerId": "1", "brokerRole": "SLAVE"}))
		r.awaitHealth(p)
	})
	r.traffic = startTraffic(t, r.topic)
	r.traffic.reachesConsumers()

	r.replaceNameServers(t.Goddard())
	r.replaceSlaves(t.Goddard())
	r.replaceMasters(t.Goddard())
	r.traffic.reachesConsumers()

	// The way back keeps that order, so that each kind of master meets the other's slave.
	r.replaceSlaves(t.Java())
	r.replaceMasters(t.Java())
	r.replaceNameServers(t.Java())
	r.traffic.reachesConsumers()

	r.traffic.endsWithNothingLost()
	for _, p := range r.pairs {
		t.Eventually("equal logs in "+p.name, func() error { return equalLogs(p.master, p.slave) })
	}
}

// eachPair works on the pairs side by side.
func (r *rollout) eachPair(f func(*pair)) {
	r.Together(len(r.pairs), func(i int) { f(r.pairs[i]) })
}

func (r *rollout) replaceNameServers(next oracle.Server) {
	for _, n := range r.Cluster().NameServers() {
		n.Stop(r.T)
		n.Start(r.T, next)
		r.AwaitRoute(r.topic)
		r.traffic.flows(r.pairs...)
	}
}

func (r *rollout) replaceSlaves(next oracle.Server) {
	r.eachPair(func(p *pair) {
		r.retire(p.slave)
		r.checkSendWithoutSlave(p)
		p.slave.Start(r.T, next)
		r.awaitHealth(p)
		r.traffic.flows(p)
	})
}

func (r *rollout) replaceMasters(next oracle.Server) {
	for i, p := range r.pairs {
		r.retire(p.master)
		r.traffic.flows(r.pairs[1-i])
		p.master.Start(r.T, next)
		r.awaitHealth(p)
		r.traffic.flows(p)
	}
}

// retire stops a broker, between the two uses of goddard check.
func (r *rollout) retire(n *suite.Node) {
	sources := conf.Sources{File: filepath.Join(n.Dir(), "conf", "broker.conf"), Getenv: func(string) string { return "" }}
	result, err := check.Run(r.Context(), check.Options{Sources: sources, Broker: n.Addr()})
	require.NoError(r, err)
	require.Empty(r, result.Blockers, "what blocks the move from %s", n.Server().Name())
	assert.Equal(r, "running", result.Store.State)
	if (suite.Versions{Before: "5"}).Has(r.Version()) {
		assert.True(r, result.Downgrade.From4 && result.Downgrade.ReadableBy4, "the way back from %s: %+v", n.Server().Name(), result.Downgrade)
	}
	n.Stop(r.T)
	clean, err := check.AwaitRelease(r.Context(), result.Store.Root, func(inspect.Holders) {})
	require.NoError(r, err)
	if !clean {
		r.Logf("%s did not stop cleanly", n.Server().Name())
	}
}

func (r *rollout) sendProbe(p *pair) protocol.Code {
	h := header.Send{ProducerGroup: []byte(producerGroup), Topic: []byte(r.probe.Name), DefaultTopic: []byte("TBW102")}
	reply, err := r.Call(p.master, protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), []byte("probe")))
	require.NotNil(r, reply, "a send to %s: %v", p.name, err)
	return reply.Code
}

// checkSendWithoutSlave holds the manual's table of what producers see to the facts.
func (r *rollout) checkSendWithoutSlave(p *pair) {
	want := protocol.SlaveNotAvailable
	if _, isJava := p.master.Server().(oracle.Java); !p.synchronous {
		want = protocol.Success
	} else if isJava && (suite.Versions{From: "5"}).Has(r.Version()) {
		want = protocol.FlushSlaveTimeout
	}
	r.Eventually(fmt.Sprintf("code %d from %s with no slave", want, p.master.Server().Name()), func() error {
		got := r.sendProbe(p)
		assert.Equal(r, p.synchronous, got != protocol.Success, "a send to %s with no slave got code %d", p.name, got)
		if got != want {
			return fmt.Errorf("it gave %d", got)
		}
		return nil
	})
}

// awaitHealth waits until both are routed, and a new message reaches the slave.
func (r *rollout) awaitHealth(p *pair) {
	end := func(n *suite.Node) int {
		reply, err := r.Call(n, ask(protocol.GetMaxOffset, "topic", r.probe.Name, "queueId", 0))
		if err != nil {
			return -1
		}
		offset, _ := strconv.Atoi(reply.Fields.Get("offset"))
		return offset
	}
	r.Within(2*suite.Patience, p.name+" to acknowledge a send", func() error {
		if code := r.sendProbe(p); code != protocol.Success {
			return fmt.Errorf("it gave code %d", code)
		}
		return nil
	})
	want := max(end(p.master), 1)
	r.Within(2*suite.Patience, "the slave of "+p.name+" to catch up", func() error { return atLeast(want, end(p.slave)) })
}

// equalLogs compares the segments that hold anything. Java makes its next one ahead.
func equalLogs(master, slave *suite.Node) error {
	read := func(n *suite.Node) ([]byte, error) {
		paths, err := filepath.Glob(filepath.Join(n.Dir(), "store", "commitlog", "*"))
		var log []byte
		for _, path := range paths {
			segment, readErr := os.ReadFile(path)
			log, err = append(log, segment...), errors.Join(err, readErr)
		}
		return bytes.TrimRight(log, "\x00"), err
	}
	ours, masterErr := read(master)
	copied, slaveErr := read(slave)
	if err := errors.Join(masterErr, slaveErr); err != nil {
		return err
	}
	if len(ours) == 0 || !bytes.Equal(ours, copied) {
		return fmt.Errorf("the master's %d bytes are not the slave's %d", len(ours), len(copied))
	}
	return nil
}
