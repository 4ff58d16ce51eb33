package diagnose

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	// minOtherRefusals is how many refusals of no known kind make a cause.
	minOtherRefusals = 3
	maxRemarks       = 3
	maxRemark        = 1 << 10 // bytes that are searched
)

// refusals gathers the failed replies of each kind into one cause.
type refusals struct {
	servers *servers
	byKind  map[cause.Kind]*refusal
}

type refusal struct {
	count    int
	clients  sample[*peer]
	servers  sample[netip.AddrPort]
	requests sample[string]
	topics   sample[string]
	users    sample[string]
	largest  int64 // of the requests' bodies
	remarks  []remark
}

type remark struct {
	frame int64
	shape string // without its numbers, which differ in each reply
	text  string
}

func newRefusals(s *servers) *refusals {
	return &refusals{servers: s, byKind: map[cause.Kind]*refusal{}}
}

// movesMessages reports whether a request sends or consumes.
func movesMessages(request *protocol.Frame) bool {
	return traffic.IsSend(request) || traffic.IsPull(request) || request.Code == protocol.PopMessage || request.Code == protocol.ConsumerSendMsgBack
}

// isRoutine reports whether healthy clients get a failed reply, as they start or as a broker stops.
func isRoutine(request, reply *protocol.Frame) bool {
	switch reply.Code {
	case protocol.PullOffsetMoved, protocol.SubscriptionNotExist, protocol.SubscriptionNotLatest, protocol.FilterDataNotExist,
		protocol.FilterDataNotLatest, protocol.GoAway:
		return true
	case protocol.TopicNotExist:
		return strings.HasPrefix(text(request, "topic"), message.RetryPrefix)
	}
	return false
}

func (r *refusals) add(e *capture.Event, p *peer) {
	request, reply := e.Request.Frame, e.Frame
	if !e.Request.FromClient || isRoutine(request, reply) {
		return
	}
	kind := cause.OfReply(reply.Code, string(reply.Remark[:min(len(reply.Remark), maxRemark)]))
	if f := r.of(kind, e, p, movesMessages(request)); f != nil {
		p.noteProducer(request)
		f.note(e, refused{int64(len(request.Body)), text(request, "topic"), text(request, "AccessKey"), reply.Remark})
	}
}

// of counts a failed reply with the others of its kind, and returns those. It returns nil for one that is no trouble.
func (r *refusals) of(kind cause.Kind, e *capture.Event, p *peer, movesMessages bool) *refusal {
	switch v := r.servers.at(e.Conn.Server); {
	case kind == cause.AccessRefused, kind == cause.TooLarge:
	case kind != cause.Overloaded && !movesMessages, r.servers.isStopping(v, e):
		return nil
	}
	if r.byKind[kind] == nil {
		r.byKind[kind] = &refusal{}
	}
	f := r.byKind[kind]
	f.count++
	f.clients.add(p)
	f.servers.add(e.Conn.Server)
	f.requests.add(traffic.RequestName(e.Request))
	return f
}

// refused is what a failed reply and its request say, in either protocol.
type refused struct {
	size        int64
	topic, user string
	remark      []byte
}

func (f *refusal) note(e *capture.Event, about refused) {
	f.largest = max(f.largest, about.size)
	if about.topic != "" {
		f.topics.add(about.topic)
	}
	if about.user != "" {
		f.users.add(about.user)
	}
	if len(f.remarks) < maxRemarks {
		f.addRemark(e, about.remark)
	}
}

func (f *refusal) addRemark(e *capture.Event, whole []byte) {
	// Java puts the exception's class before its message, and a stack frame after it.
	said := traffic.Clip(display.Mask(whole))
	if _, rest, ok := strings.Cut(said, "Exception: "); ok {
		said, _, _ = strings.Cut(rest, ", org.apache.")
	}
	words := traffic.FrameName(e)
	if said != "" {
		words += " " + display.Word(said)
	}
	shape := strings.Map(func(r rune) rune {
		if r >= '0' && r <= '9' {
			return -1
		}
		return r
	}, words)
	if !slices.ContainsFunc(f.remarks, func(known remark) bool { return known.shape == shape }) {
		f.remarks = append(f.remarks, remark{e.Number, shape, words})
	}
}

func (r *refusals) causes() (causes []cause.Cause) {
	for kind, f := range r.byKind {
		if kind != cause.OtherRefusal || f.count >= minOtherRefusals {
			causes = append(causes, f.cause(kind))
		}
	}
	return causes
}

func (f *refusal) cause(kind cause.Kind) cause.Cause {
	var frames []int64
	var replies []string
	for _, each := range f.remarks {
		frames, replies = append(frames, each.frame), append(replies, fmt.Sprintf("%s in #%d", each.text, each.frame))
	}
	evidence := fmt.Sprintf("%s answered %s with %s. The requests came from %s",
		f.servers.list(netip.AddrPort.String), f.requests.list(display.Word), join(replies), f.clients.list((*peer).name))
	if kind == cause.AccessRefused && len(f.users.values) > 0 {
		evidence += ", signed as " + f.users.list(display.Word)
	}
	if len(f.topics.values) > 0 {
		evidence += ", for topic " + f.topics.list(display.Word)
	}
	if kind == cause.TooLarge {
		evidence += ". The largest body has " + display.Plural(f.largest, "byte")
	}
	return with(cause.Refused(kind), f.count, frames, "%s.", evidence)
}
