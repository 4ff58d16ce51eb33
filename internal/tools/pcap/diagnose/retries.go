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
	redelivery
	topic string
	back  int64 // the frame that sent it back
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

func (r *retries) delivered(e *capture.Event) {
	for m := range traffic.Messages(e) {
		if m.Record != nil && m.Record.ReconsumeTimes() > 0 {
			*r.redeliveries.use(r.keyOf(e, m.Record.LogOffset())) = redelivery{int64(m.Record.ReconsumeTimes()), labelOf(m.Properties), e.Number}
		}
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
	if traffic.GivesUp(request, f.retries) {
		list = r.dead
	} else if f.retries+1 < minFailures || group == "" {
		return
	}
	found, _ := list.about(group)
	found.count++
	found.clients.add(p)
	i := slices.IndexFunc(found.examples, func(known failure) bool { return known.label.id == f.label.id })
	switch {
	case i >= 0:
		found.examples[i] = f
	case len(found.examples) < maxNamed && list.values[group] != nil:
		if f.frame == 0 && request.Code == protocol.ConsumerSendMsgBack {
			first, _ := r.progress.labelAt(group, traffic.Number(request, "offset"))
			f.label.keys = first.keys
		}
		found.examples = append(found.examples, f)
	}
}

func (r *retries) describe(e *capture.Event) (group string, f failure) {
	request := e.Request.Frame
	f.back = e.Request.Number
	if request.Code == protocol.ConsumerSendMsgBack {
		f.topic, f.label.id = text(request, "originTopic"), text(request, "originMsgId")
		if known := r.redeliveries.peek(r.keyOf(e, traffic.Number(request, "offset"))); known != nil {
			f.redelivery = *known
		}
		return text(request, "group"), f
	}
	properties := message.Properties(traffic.Field(request, "properties"))
	f.label, f.topic = labelOf(properties), traffic.Clip(properties.Get(message.PropRetryTopic))
	f.retries = max(traffic.Number(request, "reconsumeTimes")-1, 0) // the client has counted this failure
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
			causes = append(causes, found.cause(cause.Failing(display.Word(group)), "sent back"))
		}
	}
	return causes
}

func (f *failures) cause(c cause.Cause, verb string) cause.Cause {
	var examples []string
	frames := []int64{f.examples[0].frame}
	for _, each := range f.examples {
		frames = append(frames, each.back)
		examples = append(examples, fmt.Sprintf("%s of topic %s after %s (#%d)",
			each.label, display.Word(cmp.Or(each.topic, "unknown")), display.Plural(each.retries+1, "failure"), each.back))
	}
	return with(c, f.count, frames, "%s %s the message %s.", f.clients.list((*peer).name), verb, join(examples))
}
