package dledger

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/store"
)

// lookUpStep spreads the look-ups over every leader's messages, and over each place in a batch.
const lookUpStep = 5

// A rollout is a group under two kinds of traffic. The official clients send every kind of message
// to one topic, and the history's clients ask each member directly about another.
type rollout struct {
	*group
	clients *clients
	// offset is the last that was committed for a group without consumers.
	offset int64
	// copied is the last of those that each member was seen to have.
	copied map[*suite.Node]int64
}

// rolling moves a group from Java to Goddard and back, member by member. In each direction, each
// kind leads the other, and the leader is stopped.
func rolling(t *suite.T) {
	java, goddard := t.Java(), t.Goddard()
	r := startRollout(t)
	leader := r.awaitMaster()
	first, last := r.others(leader)[0], r.others(leader)[1]
	r.replaceFollower(first, goddard)
	r.changeLeader(func() {
		r.stop(leader)
		r.makeLeader(first)
	})
	r.start(leader, goddard)
	r.flows()
	r.replaceFollower(last, goddard)
	r.servesEverything()

	leader = r.awaitMaster()
	for _, n := range r.others(leader) {
		r.replaceFollower(n, java)
	}
	r.changeLeader(func() { r.replace(leader, goddard) })
	r.replaceFollower(leader, java)
	r.clients.advance(everyStream)
	r.clients.stopSending()
	r.servesWhatWasSent()

	r.endsWithNothingLost()
	r.verify(r.clients.topic.Name, r.clients.history())
	r.groupsHaveReadAll()
	for _, n := range r.nodes {
		assert.Positive(t, countMarkers(t, n))
		assert.NoDirExists(t, filepath.Join(n.StoreDir(), "consumequeue", store.MarkerTopic))
	}
}

func startRollout(t *suite.T) *rollout {
	t.AddNameServer(t.Java(), nil)
	// Java counts a check that finds no producer, and the Go client may take 30 s to find a new master.
	g := addGroup(t, 3, oracle.Settings{"transactionCheckInterval": "5000", "transactionTimeOut": "2000", "transactionCheckMax": "1000"})
	r := &rollout{group: g, clients: newClients(t, t.Unique("topic")), offset: 1, copied: map[*suite.Node]int64{}}
	g.startAll(t.Java(), t.Java(), t.Java())
	g.createTopics(g.Topic, r.clients.topic.Name)
	g.startTraffic()
	r.clients.startEveryKind(driver.Kind{})
	r.clients.startEveryKind(driver.Kind{Java: t.Version()})
	r.clients.advance(everyStream)
	r.commitOffset(g.awaitMaster(), r.offset)
	return r
}

func (r *rollout) replaceFollower(n *suite.Node, next oracle.Server) {
	r.replace(n, next)
	r.flows()
	r.clients.advance(ofJava)
}

// changeLeader holds the next leader to the last offset that it had copied. A Java
// member copies offsets only now and then, so it may lack one that was committed just before.
func (r *rollout) changeLeader(change func()) {
	old := r.awaitMaster()
	r.commitOffset(old, r.offset) // in case a busy machine has brought an election
	for _, n := range r.nodes {
		// A slave of 5.5 cannot parse the offsets of a master of 5.5, and so copies none.
		if n == old || !isJava(n.Server()) || !isJava(old.Server()) || (suite.Versions{Before: "5.5"}).Has(r.t.Version()) {
			r.awaitOffset(n, r.offset)
			r.copied[n] = r.offset
		}
	}
	r.commitOffset(old, r.offset+1)
	change()
	master := r.awaitMaster()
	r.assertOffset(master, r.copied[master])
	r.offset += 2
	r.commitOffset(master, r.offset)
	r.flows()
	r.clients.advance(ofJava)
}

func (r *rollout) servesEverything() {
	r.clients.advance(everyStream)
	r.servesWhatWasSent()
}

// servesWhatWasSent has every member, and Java's client, look up messages of the ordinary and batch sends.
func (r *rollout) servesWhatWasSent() {
	r.clients.reachConsumers()
	sent := r.clients.acked(isPlaced)
	r.t.Together(len(r.nodes), func(i int) {
		for k := 0; k < len(sent); k += lookUpStep {
			r.t.Eventually(describe(r.nodes[i])+" to find a message", func() error { return r.finds(r.nodes[i], sent[k]) })
		}
	})
	finder := r.t.As(driver.Kind{Java: r.t.Version()}).Producer()
	defer finder.Close()
	for i := 0; i < len(sent); i += 10 * lookUpStep {
		byKey, err := finder.FindByKey(r.clients.topic, sent[i].Keys[0])
		assert.NoError(r.t, errors.Join(err, suite.Missing(sent[i:i+1], byKey)), "a query by key")
		byID, err := finder.FindByOffsetID(r.clients.topic, sent[i].OffsetID)
		assert.NoError(r.t, errors.Join(err, suite.Missing(sent[i:i+1], byID)), "a query by offset id")
	}
	r.t.Logf("every member finds one in %d of %d messages by key and by offset id", lookUpStep, len(sent))
}

// groupsHaveReadAll waits until the master has each consumer's group at the end of each queue.
func (r *rollout) groupsHaveReadAll() {
	master, topic := r.awaitMaster(), r.clients.topic.Name
	for _, consumer := range r.clients.consumers {
		for queue := range 2 {
			r.t.Within(healing, consumer.Group+" to commit all that it has read", func() error {
				end, endErr := r.offsetOf(master, protocol.GetMaxOffset, consumer.Group, topic, queue)
				offset, err := r.offsetOf(master, protocol.QueryConsumerOffset, consumer.Group, topic, queue)
				if err = errors.Join(endErr, err); err == nil && offset != end {
					err = fmt.Errorf("it is at %d of %d in queue %d", offset, end, queue)
				}
				return err
			})
		}
	}
}
