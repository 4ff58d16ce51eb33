package inspect

// DLedger's requests and replies, as text and as JSON.

import (
	"encoding/binary"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

func (p *Printer) briefDLedger(e *capture.Event) {
	d := e.DLedger
	if d.Err != nil {
		if e.Kind != capture.Partial {
			p.word("error", p.mask([]byte(d.Err.Error())))
		}
		return
	}
	if e.Frame.IsResponse() {
		p.briefDLedgerReply(e)
		return
	}
	if d.Push != nil {
		p.name("type", string(d.Push.Type))
	}
	p.name("group", d.Group)
	p.name("from", d.From)
	p.name("to", d.To)
	p.term(d.Term)
	p.number("lastIndex", d.LastIndex)
	p.number("lastTerm", d.LastTerm)
	p.name("successor", d.Successor)
	p.number("lastIndex", d.TransferIndex)
	if d.Push == nil {
		return
	}
	if entries := d.Push.Entries; len(entries) > 0 {
		p.span("index", entries.First().Index(), entries.Last().Index())
	}
	p.number("commitIndex", &d.Push.CommitIndex)
	p.briefEvents(d.Push.Entries)
	p.briefMessages(e)
}

func (p *Printer) briefDLedgerReply(e *capture.Event) {
	d := e.DLedger
	p.term(d.Term)
	if d.Result == "" { // the reply to a vote only repeats the candidate there
		p.name("leader", d.Leader)
	} else if string(d.Result) != traffic.FrameName(e) {
		p.name("voteResult", string(d.Result))
	}
	switch {
	case d.BeginIndex == nil || d.EndIndex == nil:
	case *d.EndIndex < 0:
		p.say(" log=empty")
	default:
		p.span("log", *d.BeginIndex, *d.EndIndex)
	}
}

func (p *Printer) name(key, value string) {
	if value != "" {
		p.word(key, p.mask([]byte(value)))
	}
}

func (p *Printer) number(key string, n *int64) {
	if n != nil {
		p.word(key, strconv.AppendInt(p.scratch[:0], *n, 10))
	}
}

// term leaves out -1, which is how a member says nothing of it.
func (p *Printer) term(term int64) {
	if term != -1 {
		p.number("term", &term)
	}
}

func (p *Printer) span(key string, first, last int64) {
	p.number(key, &first)
	if last != first {
		p.say("..%d", last)
	}
}

// controllerEvent opens an entry of a Java controller's ledger, which is a kind and then JSON.
func controllerEvent(entry dledger.Entry) (kind uint16, event fastjson.Value, found bool) {
	content := entry.Body()
	if len(content) < 3 || content[0] != 0 || content[2] != '{' {
		return 0, event, false
	}
	event, err := fastjson.Parse(content[2:])
	return binary.BigEndian.Uint16(content), event, err == nil
}

// briefEvents names the first few of a controller's events.
func (p *Printer) briefEvents(entries dledger.Entries) {
	n := 0
	for entry := range entries.All() {
		if n++; n > maxNamed {
			return
		}
		_, event, _ := controllerEvent(entry)
		for _, m := range event.Members[:min(len(event.Members), maxWords)] {
			if m.Key.Text == "eventType" || m.Key.Text == "brokerName" {
				p.name(m.Key.Text, m.Value.Text)
			}
		}
	}
}

// push writes a push with its entries opened, and in one form whether or not it is a batch.
func (p *Printer) push(push *dledger.Push) {
	p.format("push").mark('{')
	p.text("type", string(push.Type))
	for _, each := range [...][2]string{{"group", push.Group}, {"localId", push.From}, {"remoteId", push.To}, {"leaderId", push.Leader}} {
		p.key(each[0]).quote(p.mask([]byte(each[1])))
	}
	p.int("term", push.Term)
	p.int("commitIndex", push.CommitIndex)
	p.bool("batch", push.Batch)
	p.open("entries", '[')
	start, n, clipped := len(p.out), 0, false
	for entry := range push.Entries.All() {
		n++
		if clipped = p.isFull(n, start); clipped {
			break
		}
		p.entry(entry)
	}
	p.mark(']')
	if clipped {
		p.bool("clipped", true)
	}
	p.mark('}')
}

func (p *Printer) entry(entry dledger.Entry) {
	p.comma()
	p.mark('{')
	p.int("index", entry.Index())
	p.int("term", entry.Term())
	p.int("pos", entry.Pos())
	p.int("size", int64(entry.Size()))
	if m, isMessage := traffic.EntryMessage(entry); isMessage {
		p.list(slices.Values([]traffic.Message{m}))
	} else if kind, event, isEvent := controllerEvent(entry); isEvent && p.fitsAsTree(entry.Body()) {
		p.int("eventKind", int64(kind))
		p.format("json").value(event, false)
	} else {
		p.payload(entry.Body())
	}
	p.mark('}')
}

// encodedEntries matches the members in which entries travel in base64, also if they are cut short.
var encodedEntries = regexp.MustCompile(`("(?:body|batchMsgs)"\s*:\s*)(?:"[^"]*"?|\[[^\]]*\]?)`)

// shownBody returns what may be shown of a frame's body. A secret in an entry that was not opened
// cannot be found, so all of the entry is masked.
func (p *Printer) shownBody(e *capture.Event) []byte {
	if e.DLedger == nil || p.Secrets {
		return e.Frame.Body
	}
	return encodedEntries.ReplaceAll(e.Frame.Body, []byte(`${1}"`+display.Masked+`"`))
}

// isDLedgerOutcome reports whether a name is one that a DLedger reply can have.
func isDLedgerOutcome(name string) bool {
	for code := dledger.OK; code <= dledger.LeaderTransferring; code++ {
		if strings.EqualFold(name, code.String()) {
			return true
		}
	}
	return dledger.VoteResult(strings.ToUpper(name)).IsKnown()
}
