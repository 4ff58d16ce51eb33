package diagnose

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
)

// This file words the evidence of what outages has found.

func (d *dials) sentence() string {
	fate := fmt.Sprintf("failed, %d of them with a refusal", d.refused)
	if d.refused == 0 {
		fate = "got no answer"
	} else if d.timedOut == 0 {
		fate = "met a refusal"
	}
	return fmt.Sprintf("Between %s and %s, %s to connect from %s %s.",
		clock(d.first), clock(d.last), display.Plural(d.count(), "attempt"), d.hosts.list(netip.Addr.String), fate)
}

func (o *outages) unreachable(causes []cause.Cause, v *server, d dials, remark string) []cause.Cause {
	a, isVIP := o.servers.advertisement(v)
	if !o.isRocketMQ(v) || isVIP && o.servers.main(v).wasDownDuring(d) {
		return causes
	} else if !a.routed {
		return append(causes, with(cause.Unreachable(v.address.String()), d.count(), []int64{a.frame}, "%s%s", d.sentence(), remark))
	}
	broker, given := display.Word(a.broker), display.Word(a.address)
	c := cause.UnreachableRoute(broker, given)
	switch main := o.servers.main(v); {
	case capture.Unresolved(v.address):
		remark += " The host name did not resolve."
	case isVIP && main != v && main.lastHeard.isSet():
		c = cause.UnreachableVIPPort(broker, v.address.String())
		remark += " The main port answers."
	case isVIP:
		remark += " They were for its VIP port, " + v.address.String() + "."
	case !parseAddress(a.address).IsValid():
		remark += " They were for " + v.address.String() + "."
	}
	return append(causes, with(c, d.count(), []int64{a.frame},
		"The name server at %s gives out %s in #%d. %s%s", a.by, given, a.frame, d.sentence(), remark))
}

// length says how long an outage lasted, as closely as the clients' attempts show it.
func (s *silence) length(end time.Time) string {
	shortest, longest := s.dials.last.Sub(s.began), s.back.time.Sub(s.began)
	switch tried := s.dials.count() > 0; {
	case !tried && !s.back.isSet():
		return "the last " + display.Duration(end.Sub(s.began)) + " of the capture"
	case !tried:
		return "up to " + display.Duration(longest)
	case !s.back.isSet() || s.closed == 0 && !s.before.isSet():
		return "at least " + display.Duration(shortest)
	case longest-shortest > max(startTime, longest/5):
		return "between " + display.Duration(shortest) + " and " + display.Duration(longest)
	}
	return display.Duration(longest)
}

func (o *outages) down(s *silence, end time.Time) cause.Cause {
	length, outcome := s.length(end), "It did not answer again before the capture ended."
	if s.back.isSet() {
		outcome = "It next answered at " + clock(s.back.time) + "."
	}
	evidence := "It was gone when clients first tried it"
	if s.closed > 0 {
		evidence = fmt.Sprintf("At %s it ended %s", clock(s.began), display.Plural(s.closed, "connection"))
	} else if s.before.isSet() {
		evidence = "It last answered at " + clock(s.before.time)
	}
	c := cause.Down(o.servers.name(s.server), length)
	switch {
	case s.server.servesNames():
		c = cause.NameServerGone(s.server.address.String(), length)
		evidence += "."
	case s.stop.isSet():
		c = cause.Stopped(o.servers.name(s.server), length)
		evidence += ", in a clean stop."
	default:
		evidence += ", and the capture has no sign of a clean stop."
		if !o.servers.hasRegistrations {
			evidence += " It may have been one all the same, since a broker's last words to its name server are not in this capture."
		}
	}
	frames := []int64{s.before.frame, s.stop.frame, s.back.frame}
	if len(s.requests) > 0 {
		var lost []string
		count := 0
		for _, r := range s.requests {
			lost, count = append(lost, fmt.Sprintf("%d %s", r.count, r.name)), count+r.count
		}
		evidence += " It left " + display.Plural(count, "request") + " unanswered: " + join(lost) + "."
		frames = append(frames, s.requests[0].frame)
	}
	if s.dials.count() > 0 {
		evidence += " " + s.dials.sentence()
	}
	return with(c, 1, frames, "%s %s", evidence, outcome)
}

func (o *outages) stopNote(s *silence) string {
	note := fmt.Sprintf("%s stopped cleanly at %s (see #%d)", lowerFirst(o.servers.name(s.server)), clock(s.began), s.stop.frame)
	if s.back.isSet() {
		note += fmt.Sprintf(", and answered again %s later (#%d)", display.Duration(s.back.time.Sub(s.began)), s.back.frame)
	}
	return note
}

func lowerFirst(name string) string { return string(name[0]|0x20) + name[1:] }

func (all *ignored) cause() cause.Cause {
	r := all.first
	receiver := r.receiver.String()
	if r.byClient {
		receiver = r.peer.name()
	}
	doubt := ""
	if r.peer.lossy {
		doubt = " Bytes of this connection could not be decoded, so the reply may have been among them."
	} else if !r.peer.heard {
		doubt = " No request on this connection has a reply, so check that the capture has both directions."
	}
	c := cause.Silent(receiver, all.names.list(func(name string) string { return name }))
	return with(c, all.count, []int64{r.frame}, "#%d had waited %s.%s", r.frame, r.why, doubt)
}
