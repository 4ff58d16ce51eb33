package diagnose

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// minFailures is how often a message must have failed to be more than bad luck.
const minFailures = 4

// retries finds messages that keep failing, and those that become dead letters. The
// reply to a send-back is the same for both, so the rule is the broker's own: it
// compares the delivered copy's retries with the limit in the request.
type retries struct {
	progress      *progress
	redeliveries  *table[copyKey, redelivery]
	dead, failing *findings[string, failures] // by group
}

type copyKey struct {
	store     storeID
	logOffset int64
}

type redelivery struct {
	retries int64
	label   label
	frame   int64
}

type failures struct {
	count    int
	clients  sample[*peer]
	examples []failure
}

type failure struct {
	label           label
	topic           string
	times           int64
	delivery, frame int64 // the frames that delivered it, if that is known, and that show the failure
}

func newRetries(p *progress, l *losses) *retries {
	return &retries{
		progress: p, redeliveries: &table[copyKey, redelivery]{}, // most were consumed, so forgetting the oldest loses nothing
		dead: newFindings[string, failures](l), failing: newFindings[string, failures](l),
	}
}

func (r *retries) keyOf(e *capture.Event, logOffset int64) copyKey {
	return copyKey{r.progress.servers.storeOf(e.Conn.Server), logOffset}
}

func (r *retries) delivered(e *capture.Event, p *peer) {
	for m := range traffic.Messages(e) {
		if m.Record == nil || m.Record.ReconsumeTimes() <= 0 {
			continue
		}
		again := redelivery{int64(m.Record.ReconsumeTimes()), labelOf(m.Properties), e.Number}
		*r.redeliveries.use(r.keyOf(e, m.Record.LogOffset())) = again
		// A POP consumer sends nothing back, so only the next delivery shows that it failed or hung.
		if pop := e.Request.Frame; pop.Code == protocol.PopMessage && again.retries >= minFailures {
			found, _ := r.failing.about(text(pop, "consumerGroup"))
			found.add(p, failure{again.label, text(pop, "topic"), again.retries, e.Number, e.Number})
		}
	}
}

// add counts a failure. Of one message's failures, the last is the example.
func (f *failures) add(p *peer, latest failure) {
	f.count++
	f.clients.add(p)
	if i := slices.IndexFunc(f.examples, func(known failure) bool { return known.label.id == latest.label.id }); i >= 0 {
		f.examples[i] = latest
	} else if len(f.examples) < maxNamed {
		f.examples = append(f.examples, latest)
	}
}

// sentBack takes the reply to a send-back or to a send, which a consumer may use in its place.
func (r *retries) sentBack(e *capture.Event, p *peer) {
	request := e.Request.Frame
	toOwnTopic := request.Code == protocol.ConsumerSendMsgBack || bytes.HasPrefix(traffic.Field(request, "topic"), []byte("%"))
	if !toOwnTopic || !traffic.IsStored(e.Frame) {
		return
	}
	group, f := r.describe(e)
	list := r.failing
	if traffic.GivesUp(request, f.times-1) {
		list = r.dead
	} else if f.times < minFailures || group == "" {
		return
	}
	found, isNew := list.about(group)
	// The search is slow, so it is made only for a group's first example.
	if isNew && f.delivery == 0 && request.Code == protocol.ConsumerSendMsgBack {
		f.label.keys = r.progress.keysAt(group, traffic.Number(request, "offset"))
	}
	found.add(p, f)
}

func (r *retries) describe(e *capture.Event) (group string, f failure) {
	request := e.Request.Frame
	f.frame, f.times = e.Request.Number, 1
	if request.Code == protocol.ConsumerSendMsgBack {
		f.topic, f.label.id = text(request, "originTopic"), text(request, "originMsgId")
		if known := r.redeliveries.peek(r.keyOf(e, traffic.Number(request, "offset"))); known != nil {
			f.label, f.times, f.delivery = known.label, known.retries+1, known.frame
		}
		return text(request, "group"), f
	}
	properties := message.Properties(traffic.Field(request, "properties"))
	f.label, f.topic = labelOf(properties), traffic.Clip(properties.Get(message.PropRetryTopic))
	f.times = max(traffic.Number(request, "reconsumeTimes"), 1) // the client has counted this failure
	for _, prefix := range []string{message.RetryPrefix, message.DeadLetterPrefix} {
		if group, ok := strings.CutPrefix(text(request, "topic"), prefix); ok {
			return group, f
		}
	}
	return "", f
}

func (r *retries) causes() (causes []cause.Cause) {
	for group, found := range r.dead.all() {
		causes = append(causes, found.cause(cause.Dead(display.Word(group)), "gave up on"))
	}
	for group, found := range r.failing.all() {
		if r.dead.values[group] == nil {
			causes = append(causes, found.cause(cause.Failing(display.Word(group)), "did not consume"))
		}
	}
	return causes
}

func (f *failures) cause(c cause.Cause, verb string) cause.Cause {
	var examples []string
	frames := []int64{f.examples[0].delivery}
	for _, each := range f.examples {
		frames = append(frames, each.frame)
		examples = append(examples, fmt.Sprintf("%s of topic %s after %s (#%d)",
			each.label, display.Word(cmp.Or(each.topic, "unknown")), display.Plural(each.times, "failure"), each.frame))
	}
	return with(c, f.count, frames, "%s %s the message %s.", f.clients.list((*peer).name), verb, join(examples))
}
