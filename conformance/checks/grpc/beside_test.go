//go:build conformance

package grpc

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	pb "github.com/goddard-mq/goddard/protocol/messaging"
)

// besideJava has a proxy of each kind in front of one broker, as during a migration.
func (r *rig) besideJava(t *testing.T) {
	all := together{t: t}
	defer all.Wait()
	for _, p := range []pair{{javaLocal, goddardOnJava}, {javaOnGoddard, goddardOnGoddard}} {
		theirs, mine := p[0], p[1]
		both := func(name string, run func(t *testing.T, theirs, mine *proxy)) {
			all.run(mine.String()+"/"+name, func(t *testing.T) { run(t, r.proxy(t, theirs), r.proxy(t, mine)) })
		}
		for _, k := range sdks() {
			both(string(k.name), func(t *testing.T, theirs, mine *proxy) { sharedGroup(r.scene(t, theirs, k), r.scene(t, mine, k)) })
		}
		both("handles-of-java", handlesPass)
		both("handles-of-goddard", func(t *testing.T, theirs, mine *proxy) { handlesPass(t, mine, theirs) })
		both("transaction", transactionPasses)
	}
}

// sharedGroup has producers and consumers of one ordered group take turns between two proxies.
func sharedGroup(one, other scene) {
	one.rig.sit(one.T)
	topic := one.topic(fifo, 4)
	options := driver.ConsumerOptions{Style: driver.Simple, Group: one.group(policy{ordered: true})}
	producers := []*client{one.producer(topic), other.producer(topic)}
	consumers := []*client{other.consumer(topic, options), one.consumer(topic, options)}
	var want []sent
	for i, m := range grouped(20, 5) {
		want = append(want, producers[i%2].send(m)...)
	}
	got := consumers[0].consume(len(want))
	want = append(want, producers[1].send(grouped(5, 5)...)...)
	got = append(got, consumers[1].consume(5)...)
	arrived(one.T, want, got)
	inOrder(one.T, want, got)
}

// handlesPass takes two messages through one proxy, and changes the invisible time of one
// there. The other proxy acknowledges that one and hands the second back, which alone comes again.
func handlesPass(t *testing.T, from, to *proxy) {
	first := newSession(t, from).subscribeTo(2)
	second := newSession(t, to).subscribe(first.topic, first.group)
	request := first.request()
	request.BatchSize = 1
	done, returned := entryOf(first.await(request)), entryOf(first.await(request))
	done.ReceiptHandle = succeed(first.session, first.change(done, 10*time.Second)).ReceiptHandle
	succeed(second.session, second.ack(done))
	succeed(second.session, second.change(returned, 12*time.Second))
	assert.Equal(t, returned.MessageId, second.take().MessageId)
}

// transactionPasses has Goddard's proxy commit what Java's began. No producer is there to be asked.
func transactionPasses(t *testing.T, theirs, mine *proxy) {
	begun, ended := newSession(t, theirs), newSession(t, mine)
	topic, response := begun.sendChanged(transactional, half(30*time.Minute))
	entry := succeed(begun, response).Entries[0]
	succeed(ended, ended.end(topic, entry, pb.TransactionResolution_COMMIT))
	assert.Equal(t, entry.MessageId, ended.subscribe(topic, ended.newGroup(t, policy{})).take().MessageId)
}
