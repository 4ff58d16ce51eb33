package raw

import (
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/protocol"
)

// Every pair holds Java's value and then Goddard's.
const java, ours = 0, 1

// servers holds the addresses of a pair of clusters.
type servers struct {
	nameServer, broker [2]string
	// goddard is false when a second Java stands in, to test the cases themselves.
	goddard bool
}

func shared(t *suite.T) servers {
	want, got := t.Pair()
	return servers{
		nameServer: [2]string{want.NameServer().Addr(), got.NameServer().Addr()},
		broker:     [2]string{want.Broker().Addr(), got.Broker().Addr()},
		goddard:    isGoddard(t),
	}
}

// on returns the T for a failure that is about one side's server alone.
func on(t *suite.T, side int) *suite.T {
	if side == java {
		return t.JavaSide()
	}
	return t
}

func isGoddard(t *suite.T) bool { return t.Goddard().Name() == oracle.Goddard{}.Name() }

// A session is one conversation with both clusters, under names of its own.
type session struct {
	t *suite.T
	servers
	codec    protocol.Codec
	suffix   string
	comparer *compare.Comparer
	conns    []*conn
	opaque   int32
	problems []problem
}

// A problem is an unexplained difference, or a case that went wrong.
type problem struct {
	// kind stays the same when the requests before the problem change.
	kind, text string
	// side is the server that it is about, which is ours for any difference.
	side int
}

var sessionSuffix = regexp.MustCompile(`_\d{6}`)

func newSession(t *suite.T, servers servers, codec protocol.Codec) *session {
	s := &session{t: t, servers: servers, codec: codec, suffix: t.Unique("")}
	s.comparer = compare.New(compare.Options{Goddard: servers.goddard, Foreign: func(name string) bool {
		if !servers.goddard && name == "RMQ_SYS_TRANS_HALF_TOPIC" {
			return true // 4.x makes it on a timer, so two copies disagree for a while.
		}
		return sessionSuffix.MatchString(name) && !strings.Contains(name, s.suffix)
	}})
	for _, pair := range [][2]string{s.nameServer, s.broker} {
		// A broker's replication port is the next one.
		for next := range 2 {
			host, port := [2]string{}, [2]string{}
			for side, addr := range pair {
				host[side], port[side], _ = net.SplitHostPort(addPort(addr, next))
			}
			s.comparer.Declare(port[java], port[ours])
			s.comparer.Declare(net.JoinHostPort(host[java], port[java]), net.JoinHostPort(host[ours], port[ours]))
		}
	}
	return s
}

func addPort(addr string, n int) string {
	host, port, _ := net.SplitHostPort(addr)
	number, _ := strconv.Atoi(port)
	return net.JoinHostPort(host, strconv.Itoa(number+n))
}

// play runs cases, and fails the scenario for each problem.
func (s *session) play(run func(*session)) {
	defer func() {
		for _, p := range s.problems {
			on(s.t, p.side).Errorf("%s", p.text)
		}
	}()
	s.try(run)
}

// try runs cases, and leaves their problems to the caller.
func (s *session) try(run func(*session)) {
	defer func() {
		for _, c := range s.conns {
			c.close()
		}
	}()
	run(s)
}

// since reports whether Java is at least that version. It guards cases after
// which an older Java would be in another state.
func (s *session) since(version string) bool { return suite.Versions{From: version}.Has(s.t.Version()) }

func (s *session) name(text string) string { return strings.ReplaceAll(text, "~", s.suffix) }

func (s *session) dialNameServer() *conn { return s.dial(report.NameServer, s.nameServer) }

func (s *session) dialBroker() *conn { return s.dial(report.Broker, s.broker) }

// dialVIP connects to the brokers' second port.
func (s *session) dialVIP() *conn {
	return s.dial(report.Broker, [2]string{addPort(s.broker[java], -2), addPort(s.broker[ours], -2)})
}

func (s *session) dial(role report.Role, addrs [2]string) *conn {
	c := &conn{session: s, role: role}
	for side, name := range []string{"java-", "goddard-"} {
		socket, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", addrs[side])
		if err != nil {
			c.close()
			on(s.t, side).Fatalf("%v", err)
		}
		c.links[side] = newLink(socket, name+string(role), s.t.Wire())
	}
	s.comparer.Declare(c.links[java].socket.LocalAddr().String(), c.links[ours].socket.LocalAddr().String())
	s.conns = append(s.conns, c)
	return c
}

// differs is for a deliberate difference that only the earlier requests explain,
// which the comparer therefore cannot know. Goddard's reply must hold, and Java's not.
func (s *session) differs(d suite.Difference, c *conn, r request, holds func(*protocol.Frame) bool) {
	if !s.goddard {
		return
	}
	c.untilOn(ours, r, holds)
	if reply := c.aside(java, r); reply == nil || holds(reply) {
		s.failOn(java, "case", "%v\n  Java no longer differs in %q", r, d.Name)
		return
	}
	s.t.SawDifference(d)
}

// tick lets the clock move on, so that two messages have times of their own.
func (*session) tick() { time.Sleep(4 * time.Millisecond) }

func (s *session) fail(kind, format string, args ...any) { s.failOn(ours, kind, format, args...) }

func (s *session) failOn(side int, kind, format string, args ...any) {
	s.problems = append(s.problems, problem{kind, fmt.Sprintf("[%s] ", s.codec) + fmt.Sprintf(format, args...), side})
}

// judge records the differences of one exchange, and reports whether it had no unexplained one.
func (s *session) judge(what fmt.Stringer, code protocol.Code, frames [2]*protocol.Frame, differences []compare.Difference) bool {
	var lines []string
	kind := ""
	for _, d := range differences {
		switch d.Class {
		case compare.Unexplained:
			lines = append(lines, d.String())
			if kind == "" {
				kind = code.RequestName() + " " + strings.SplitN(d.Path, "/", 2)[0]
			}
		case compare.Deliberate, compare.Refused:
			s.t.SawDifference(suite.Difference{Name: d.Known.Name, Reason: d.Known.Reason})
		}
	}
	if len(lines) == 0 {
		return true
	}
	for side, name := range []string{"Java", "Goddard"} {
		if f := frames[side]; f != nil && len(f.Remark) > 0 && compare.IsError(f) {
			lines = append(lines, fmt.Sprintf("%s says %.200q", name, f.Remark))
		}
	}
	s.fail(kind, "%v\n  %s", what, strings.Join(lines, "\n  "))
	return false
}
