package raw

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/compatibility"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
)

// quiet is how long a server must stay silent, once it has answered a later
// request, for us to believe that it has nothing to say.
const quiet = 60 * time.Millisecond

// unknownCode is a request that no server has, and that changes nothing.
const unknownCode protocol.Code = 9999

// A conn is a connection to the same server of each cluster.
type conn struct {
	*session
	role  report.Role
	links [2]*link
	// signer, if it has an access key, signs each side's own form of a request.
	signer acl.Credentials
}

func (c *conn) close() {
	for _, l := range c.links {
		if l != nil {
			_ = l.socket.Close()
		}
	}
}

// A call is a request that has gone to both servers.
type call struct {
	*conn
	request request
	halves  [2]compare.Half
}

func (c *conn) prepare(r request) *call {
	f := r.frame(c.suffix)
	c.opaque++
	f.Codec, f.Opaque = c.codec, c.opaque
	now := time.Now()
	rewritten := c.comparer.Rewrite(f)
	if c.signer.AccessKey != "" {
		c.signer.Sign(f)
		c.signer.Sign(rewritten)
	}
	return &call{c, r, [2]compare.Half{{Request: f, Began: now}, {Request: rewritten, Began: now}}}
}

// begin sends a request, and leaves its replies for later.
func (c *conn) begin(r request) *call {
	k := c.prepare(r)
	for side, l := range c.links {
		l.send(k.halves[side].Request)
	}
	return k
}

// finish compares the replies that arrive within limit, and returns them.
func (k *call) finish(limit time.Duration) [2]*protocol.Frame {
	var replies [2]*protocol.Frame
	deadline := time.Now().Add(limit)
	for side, l := range k.links {
		half := &k.halves[side]
		half.Reply = l.reply(k.t.Context(), time.Until(deadline), half.Request.Opaque)
		if side == java || !k.goddard {
			half.Reply = suite.PastJavaRaces(half.Request, half.Reply, func() *protocol.Frame {
				l.send(half.Request)
				return l.reply(k.t.Context(), time.Until(deadline), half.Request.Opaque)
			})
		}
		_, half.Closed = l.state()
		replies[side], half.Ended = half.Reply, time.Now()
	}
	k.judge(k.request, k.request.code, replies, k.comparer.Replies(k.halves[java], k.halves[ours]))
	want, got := replies[java], replies[ours]
	if want != nil && got != nil && want.Code == got.Code && got.Code != protocol.RequestCodeNotSupported {
		k.t.Compared(k.role, k.request.code, compare.IsError(got))
	}
	return replies
}

// gets compares the replies, of which Goddard's must have that code. It returns
// Java's, since a later request is written in Java's terms.
func (k *call) gets(code protocol.Code) *protocol.Frame {
	before := len(k.problems)
	replies := k.await()
	if replies[java] == nil {
		replies[java] = new(protocol.Frame)
	}
	switch got := replies[ours]; {
	case len(k.problems) > before || !k.goddard:
	case got == nil:
		k.fail("case", "%v\n  neither server answered", k.request)
	case got.Code != code:
		k.fail("case", "%v\n  the case expects %s, but Goddard gives %s: %.200q", k.request, code.ResponseName(), got.Name(), got.Remark)
	}
	return replies[java]
}

// held checks that neither server has answered yet.
func (k *call) held() {
	k.fence()
	for side, l := range k.links {
		if early := l.reply(k.t.Context(), 0, k.halves[side].Request.Opaque); early != nil {
			k.failOn(side, "case", "%v\n  %s did not hold it, but gave %s", k.request, l.name, early.Name())
			on(k.t, side).Fatalf("a request was not held")
		}
	}
}

// do compares the replies to a request, whatever they are.
func (c *conn) do(r request) [2]*protocol.Frame { return c.begin(r).await() }

func (c *conn) gets(code protocol.Code, r request) *protocol.Frame { return c.begin(r).gets(code) }

// ok runs cases that must succeed, and returns Java's last reply.
func (c *conn) ok(requests ...request) (last *protocol.Frame) {
	for _, r := range requests {
		last = c.gets(protocol.Success, r)
	}
	return last
}

// each runs a case for each way of changing a request.
func (c *conn) each(code protocol.Code, r request, changes ...string) {
	for _, change := range changes {
		c.gets(code, r.with(change))
	}
}

// oneWay sends a request that wants no reply, and compares the silence.
func (c *conn) oneWay(r request) {
	k := c.prepare(r)
	for side, l := range c.links {
		k.halves[side].Request.Flag = protocol.FlagOneWay
		l.send(k.halves[side].Request)
	}
	c.fence()
	if replies := k.finish(0); replies[java] != nil && replies[ours] != nil {
		c.fail("case", "%v\n  both servers answered a one-way request", r)
	}
}

// fence returns when each server has closed the connection, or has answered a
// new request and then been quiet.
func (c *conn) fence() {
	for side := range c.links {
		c.aside(side, c.harmless())
	}
	time.Sleep(quiet)
}

// harmless is a request without fields that every release answers.
func (c *conn) harmless() request {
	if c.role == report.NameServer {
		return ask(protocol.GetUnitTopicList)
	}
	return ask(unknownCode)
}

// await is finish for replies that should come.
func (k *call) await() [2]*protocol.Frame {
	old := compatibility.JavaCodes(report.NameServer, oracle.Reference4)
	if k.role == report.NameServer && !k.since("5") && !slices.Contains(old, k.request.code) {
		// A 4.x name server ignores a code that it lacks.
		k.fence()
		return k.finish(0)
	}
	return k.finish(suite.Patience)
}

// aside asks one server, and compares nothing.
func (c *conn) aside(side int, r request) *protocol.Frame {
	var f *protocol.Frame
	exchange := func() *protocol.Frame {
		f = c.prepare(r).halves[side].Request
		c.links[side].write(f.AppendTo(nil))
		return c.links[side].reply(c.t.Context(), suite.Patience, f.Opaque)
	}
	reply := exchange()
	if side != java {
		return reply
	}
	return suite.PastJavaRaces(f, reply, exchange)
}

// until asks each server again and again, until its reply shows the effect of
// something that it does in the background.
func (c *conn) until(r request, done func(*protocol.Frame) bool) {
	for side := range c.links {
		c.untilOn(side, r, done)
	}
}

func (c *conn) untilOn(side int, r request, done func(*protocol.Frame) bool) {
	deadline := time.Now().Add(suite.Patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		reply := c.aside(side, r)
		if reply != nil && done(reply) {
			return
		}
		if reply == nil || time.Now().After(deadline) {
			on(c.t, side).Fatalf("%s never gave the awaited reply to %v", c.links[side].name, r)
		}
		time.Sleep(pause)
	}
}

// soon is gets for a reply that each server gives only after a while.
func (c *conn) soon(code protocol.Code, r request) *protocol.Frame {
	c.until(r, func(f *protocol.Frame) bool { return f.Code == code })
	return c.gets(code, r)
}

func (s *session) mentions(text string) func(*protocol.Frame) bool {
	return func(f *protocol.Frame) bool { return bytes.Contains(f.Body, []byte(s.name(text))) }
}

func (s *session) omits(text string) func(*protocol.Frame) bool {
	return func(f *protocol.Frame) bool { return !s.mentions(text)(f) }
}

type label string

func (l label) String() string { return string(l) }

// notified compares the requests that the servers have sent on this
// connection since the last call. Goddard must have sent n.
func (c *conn) notified(n int, after string) {
	var heard [2][]*protocol.Frame
	heard[ours] = c.links[ours].heard(c.t.Context(), suite.Patience/10, n)
	heard[java] = c.links[java].heard(c.t.Context(), suite.Patience/10, min(n, len(heard[ours])))
	c.fence()
	for side, l := range c.links {
		heard[side] = append(heard[side], l.heard(c.t.Context(), 0, 0)...)
	}
	same := true
	for i := range max(len(heard[java]), len(heard[ours])) {
		var pair [2]*protocol.Frame
		for side := range pair {
			if i < len(heard[side]) {
				pair[side] = heard[side][i]
			}
		}
		same = c.judge(label("the notice after "+after), protocol.NotifyConsumerIDsChanged, pair, c.comparer.Requests(pair[java], pair[ours])) && same
	}
	if same && c.goddard && len(heard[ours]) != n {
		c.fail("case", "after %s the case expects %d notices, but Goddard sent %d", after, n, len(heard[ours]))
	}
}

// store sends messages, and waits until a pull would find them. Java fills its
// queues after it has answered.
func (c *conn) store(requests ...request) (last *protocol.Frame) {
	for _, r := range requests {
		k := c.begin(r)
		last = k.gets(protocol.Success)
		k.awaitQueue()
	}
	return last
}

func (k *call) awaitQueue() {
	for side, half := range k.halves {
		if half.Reply == nil || half.Reply.Code != protocol.Success {
			continue
		}
		fields, topic := half.Reply.Fields, half.Request.Fields.Get("topic")+half.Request.Fields.Get("b")
		end := number(half.Reply, "queueOffset") + int64(strings.Count(fields.Get("msgId"), ",")) + 1
		k.untilOn(side, ask(protocol.GetMaxOffset, "topic="+topic, "queueId="+fields.Get("queueId")), func(f *protocol.Frame) bool {
			// Too low an offset is the comparer's to report, so Goddard is not awaited.
			return number(f, "offset") >= end || (side == ours && k.goddard)
		})
	}
}

func number(f *protocol.Frame, key string) int64 {
	n, _ := protocol.ParseInt([]byte(f.Fields.Get(key)))
	return n
}
