package raw

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
)

// SeedsEnv names the environment variable that widens the search for
// differences. Its value is the number of random sequences for each server.
const SeedsEnv = "GODDARD_RAW_SEEDS"

const (
	defaultSeeds   = 12
	sequenceLength = 80
	// shrinkRuns bounds the time that a failure takes.
	shrinkRuns = 300
)

// A step is a request of a random sequence. It names nothing from an earlier
// reply, so a sequence with steps left out is still a sequence.
type step struct {
	conn    int
	request request
}

// generator makes the choices of one sequence.
type generator struct {
	*rand.Rand
	// newest says that Java keeps its state as Goddard does in every corner.
	// Otherwise the sequence stays out of those where releases differ.
	newest bool
	// rivals lets brokers take each other's ids.
	rivals bool
}

func (d generator) word(words string) string {
	all := strings.Fields(words)
	return all[d.IntN(len(all))]
}

func (d generator) field(key, words string) string { return key + "=" + d.word(words) }

// some returns about half of the words.
func (d generator) some(words string) string {
	return strings.Join(slices.DeleteFunc(strings.Fields(words), func(string) bool { return d.IntN(2) == 0 }), " ")
}

func randomScenarios() []suite.Scenario {
	return []suite.Scenario{
		scenario("random/namesrv", func(t *suite.T) { explore(t, (*session).dialNameServer, generator.nameServerStep) }),
		scenario("random/broker", func(t *suite.T) { explore(t, (*session).dialBroker, generator.brokerStep) }),
	}
}

func explore(t *suite.T, dial func(*session) *conn, next func(generator) step) {
	seeds := defaultSeeds
	if text := os.Getenv(SeedsEnv); text != "" {
		var err error
		if seeds, err = strconv.Atoi(text); err != nil || seeds < 1 {
			t.Fatalf("%s is %q, which is no count of sequences", SeedsEnv, text)
		}
	}
	for seed := range seeds {
		d := generator{rand.New(rand.NewPCG(uint64(seed), 0)), suite.Versions{From: "5.5"}.Has(t.Version()), seed%4 >= 2}
		steps := make([]step, sequenceLength)
		for i := range steps {
			steps[i] = next(d)
		}
		run := func(steps []step) *problem {
			return follow(newSession(t, shared(t), protocol.Codec(seed%2)), dial, steps)
		}
		first := run(steps)
		if first == nil {
			continue
		}
		// Said at once, since a failure on Java's side may cut the shrinking short.
		t.Errorf("seed %d shows a difference: %s", seed, first.kind)
		steps = shrink(steps, func(fewer []step) bool {
			p := run(fewer)
			if p == nil || p.kind != first.kind {
				return false
			}
			first = p
			return true
		})
		var sequence strings.Builder
		for _, s := range steps {
			fmt.Fprintf(&sequence, "\n  connection %d: %v", s.conn, s.request)
		}
		t.Fatalf("seed %d shrinks to these %d requests:%s\n%s", seed, len(steps), sequence.String(), first.text)
	}
}

// follow plays steps up to the first problem.
func follow(s *session, dial func(*session) *conn, steps []step) (first *problem) {
	s.try(func(s *session) {
		conns := map[int]*conn{}
		for _, step := range steps {
			if conns[step.conn] == nil {
				conns[step.conn] = dial(s)
			}
			switch c, r := conns[step.conn], step.request; r.code {
			case protocol.UnregisterBroker:
				c.leave(r)
			case protocol.SendMessage, protocol.SendMessageV2, protocol.SendBatchMessage:
				k := c.begin(r)
				k.await()
				k.awaitQueue()
			case protocol.PullMessage, protocol.UpdateConsumerOffset:
				c.do(c.withinQueue(r))
			default:
				c.do(r)
			}
			if len(s.problems) > 0 {
				first = &s.problems[0]
				return
			}
		}
	})
	return first
}

// withinQueue lowers a request's offsets to the end of its queue. Beyond it the
// servers differ on purpose, and in all that follows.
func (c *conn) withinQueue(r request) request {
	reply := c.aside(java, r.as(protocol.GetMaxOffset))
	if reply == nil {
		return r
	}
	for _, field := range []string{"queueOffset", "commitOffset"} {
		if offset, err := strconv.ParseInt(r.fields[field], 10, 64); err == nil {
			r = r.set(field, min(offset, number(reply, "offset")))
		}
	}
	return r
}

// shrink drops ever smaller runs of items while what is left still fails, until
// no single one can go.
func shrink[T any](items []T, fails func([]T) bool) []T {
	runs := 0
	for size := max(1, len(items)/2); ; size = max(1, size/2) {
		before := len(items)
		for end := len(items); end > 0 && runs < shrinkRuns; end -= size {
			runs++
			if fewer := slices.Concat(items[:max(0, end-size)], items[end:]); fails(fewer) {
				items = fewer
			}
		}
		if size == 1 && len(items) == before {
			return items
		}
	}
}

func (d generator) nameServerStep() step {
	// Each address keeps to one group and one connection, as a real broker's does.
	name, place := d.word("a b c"), d.IntN(3)
	b := member(name, place).counter(d.IntN(3))
	if name == "c" {
		b = b.in("D~")
	}
	topic := d.word("T~ U~ V~ W~")
	var r request
	switch d.IntN(16) {
	case 0, 1, 2, 3:
		b = d.registration(b)
		r = b.register()
	case 4:
		r = b.unregister()
	case 5:
		r = b.queryVersion()
	case 6:
		r = ask(pick(d, protocol.WipeWritePermOfBroker, protocol.AddWritePermOfBroker), "brokerName="+name+"~")
	case 7:
		r = ask(protocol.DeleteTopicInNamesrv, "topic="+topic, d.word("-clusterName clusterName=C~ clusterName=D~"))
	case 8:
		r = pick(d, clusterInfo(), ask(protocol.GetAllTopicListFromNameServer), ask(protocol.GetTopicsByCluster, d.field("cluster", "C~ D~")))
	case 9, 10:
		r = kv(pick(d, protocol.PutKVConfig, protocol.GetKVConfig, protocol.DeleteKVConfig, protocol.GetKVListByNamespace),
			d.field("namespace", "N~ M~"), d.field("key", "k 键"), d.field("value", `1 2 "é"`))
	case 11:
		if r = route(topic); d.newest {
			r = pick(d, registerTopic(topic, name+"~"), b.header(protocol.GetBrokerMemberGroup), r.with("__ZONE_MODE=true", d.field("__ZONE_NAME", "east West")))
		}
	default:
		r = route(topic).by(pick(d, goClient, protocol.Current))
	}
	return step{3*int(name[0]-'a') + place, r}
}

func (d generator) registration(b broker) broker {
	// Two topics that nothing else touches keep clear of Java's rule about a table of one.
	table := "X~:1:6 Y~:1:6"
	for topic := range strings.FieldsSeq(d.some("T~ U~ V~ W~")) {
		table += fmt.Sprintf(" %s:%d:%s", topic, 1+d.IntN(4), d.word("2 4 6 7"))
	}
	b = b.topics(table).filterServers(pick(d, "", "", "", `"127.0.0.1:7001"`))
	if !d.newest || d.rivals {
		// Without a new data version 4.x takes no new topic, and 5.x none from a broker that was displaced.
		b = b.counter(3 + d.IntN(1<<30))
	}
	if !d.newest {
		return b
	}
	if d.rivals {
		b = b.with(pick(d, "", "", "brokerId=0", "brokerId=1"))
	}
	return b.with(pick(d, "", "enableActingMaster=true", "enableActingMaster=false"), pick(d, "", "__ZONE_NAME=East", "__ZONE_NAME=West"))
}

func pick[T any](d generator, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d generator) brokerStep() step {
	topic, group, conn := d.word("T~ T~ U~"), d.word("G~ G~ H~"), d.IntN(3)
	client := fmt.Sprint("client", conn)
	queue := "topic=" + topic + " " + d.field("queueId", "0 0 0 1 2")
	reader := queue + " consumerGroup=" + group
	tag := func() string { return d.field("TAGS", "a b 标签") }
	var r request
	switch d.IntN(20) {
	case 0:
		r = createTopic(topic, 1+d.IntN(3), d.field("perm", "6 6 6 4 2"))
	case 1:
		r = pick(d, createGroup(group, ""), createGroup(group, `,"consumeEnable":false`), deleteGroup(group, "cleanOffset=true"))
		if !d.newest { // 4.x keeps the offsets.
			r = r.with("-cleanOffset")
		}
	case 2, 3, 4:
		r = send(queue).carrying(d.some(tag() + " KEYS=k note=é")).body(d.word("a bb ccc"))
		r = pick(d, r, r.v2())
	case 5:
		r = batch(tag(), tag(), "").with(queue).v2Batch()
	case 6, 7, 8, 9:
		r = pull(reader, d.field("queueOffset", "0 0 0 1 2 5"), d.field("maxMsgNums", "1 2 32"), d.field("subscription", "* * a a||b 标签"),
			d.field("sysFlag", "0 1 4 4 5"), d.field("commitOffset", "0 1 3"), d.field("subVersion", "0 2"))
		if topic == "U~" { // It may be deleted, and Java then drops only the pull offsets that have a commit.
			r = r.with(d.field("sysFlag", "1 5"))
		}
	case 10:
		if r = consumerOffset(reader); d.newest {
			r = commit(reader, d.field("commitOffset", "0 1 4"))
		}
	case 11:
		r = consumerOffset(reader)
	case 12:
		r = queueOffset(pick(d, protocol.GetMaxOffset, protocol.GetMinOffset, protocol.GetEarliestMsgStoreTime), queue)
	case 13, 14:
		// In Goddard each member has its own filter, so those of G~ agree, and H~ has one member.
		filters := "T~:" + d.word("a:1 a:2 a:3") + " U~:" + d.word("*:1 *:2")
		if group == "H~" {
			conn, client, filters = 0, "client0", "T~:"+d.word("*:1 a:2 b:3")+" U~:"+d.word("*:1 a:2")
		}
		r = heartbeat(client, consumer(group, d.some(filters)))
	case 15:
		r = pick(d, goodbye(client, "consumerGroup="+group), members(group), connections(group))
	case 16:
		r = pick(d, lock, lock, unlock)(client, group, d.some("0 1 2"))
	case 17:
		r = pick(d, ask(protocol.GetTopicStatsInfo, "topic="+topic), consumeStats("consumerGroup="+group), ask(protocol.GetAllConsumerOffset))
	case 18:
		if r = topicConfig(topic); d.newest {
			r = pick(d, r, deleteTopic("U~"))
		}
	default:
		r = pick(d, ask(protocol.GetAllTopicConfig), ask(protocol.GetAllSubscriptionGroupConfig))
		if !d.newest {
			r = members(group)
		}
	}
	// After a deletion Goddard doubts any other offset.
	if topic == "U~" && (r.code == protocol.PullMessage || r.code == protocol.UpdateConsumerOffset) {
		r = r.with("queueOffset=0 commitOffset=0")
	}
	return step{conn, r}
}
