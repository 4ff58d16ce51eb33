package capture

import (
	"bytes"
	"errors"

	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

// maxDLedgerBody limits a body other than a push that is read. Members' own have a few hundred bytes.
const maxDLedgerBody = 4 << 20

var (
	errIncomplete = errors.New("the body is incomplete")
	errTooLong    = errors.New("the body is too long to read")
)

// DLedger is the body of a request or a reply of that protocol, with the members of every kind.
// Those that the body lacks are nil or empty, except in the Head, which has Java's defaults.
type DLedger struct {
	dledger.Head
	// Of a vote and its reply.
	LastIndex *int64             `fastjson:"ledgerEndIndex"`
	LastTerm  *int64             `fastjson:"ledgerEndTerm"`
	Result    dledger.VoteResult `fastjson:"voteResult"`
	// Of a transfer.
	Successor     string `fastjson:"transfereeId"`
	TransferIndex *int64 `fastjson:"takeLeadershipLedgerIndex"`
	// Of the reply to a push: what the follower's log holds.
	BeginIndex *int64 `fastjson:"beginIndex"`
	EndIndex   *int64 `fastjson:"endIndex"`

	// Push is set for a push that could be read.
	Push *dledger.Push `fastjson:"-"`
	// Err says why the body could not be read. The rest is then empty.
	Err error `fastjson:"-"`
}

// isDLedger also knows a reply whose request is missing, since no other reply has that code and a term.
func isDLedger(e *Event) bool {
	switch f := e.Frame; {
	case !f.IsResponse():
		return f.Code.IsDLedger()
	case f.Code != dledger.Answered:
		return false
	case e.Request != nil:
		return e.Request.DLedger != nil
	default:
		return bytes.Contains(f.Body, []byte(`"term"`))
	}
}

// readDLedger returns nil for a frame of any other protocol.
func readDLedger(e *Event) *DLedger {
	if !isDLedger(e) {
		return nil
	}
	var d DLedger
	var err error
	switch f := e.Frame; {
	case e.Kind == Partial:
		err = errIncomplete
	case f.Code == dledger.PushEntries:
		if d.Push, err = dledger.DecodePush(f.Body); err == nil {
			d.Head = d.Push.Head
		}
	case len(f.Body) > maxDLedgerBody:
		err = errTooLong
	default:
		err = fastjson.Unmarshal(f.Body, &d)
	}
	if err != nil {
		return &DLedger{Err: err}
	}
	return &d
}

// weight is about how much memory it holds.
func (d *DLedger) weight() int {
	if d == nil {
		return 0
	}
	const fixed = 300
	n := fixed + len(d.Group) + len(d.From) + len(d.To) + len(d.Leader) + len(d.Result) + len(d.Successor)
	if d.Push != nil {
		n += cap(d.Push.Entries)
	}
	return n
}
