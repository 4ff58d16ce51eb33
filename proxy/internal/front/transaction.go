package front

import (
	"cmp"
	"sync"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/proxy/backend"
)

func endTransaction(r *request) error {
	var h header.EndTransaction
	if err := header.Decode(r.frame.Fields, &h); err != nil {
		return err
	}
	name := cmp.Or(r.field(brokerField), r.session.halves.brokerOf(half{r.field("msgId"), h.LogOffset}))
	l, err := r.linkFor(name, r.field("topic"))
	if err != nil {
		return err
	}
	if err := r.allowRecord(backend.Pub, l, h.LogOffset); err != nil {
		return err
	}
	return r.passTo(l, "")
}

// admitCheck reports whether the client is to get a broker's check of a transaction. Anyone
// may join a producer group, and the check carries the message.
func (s *session) admitCheck(req *protocol.Frame, broker string) bool {
	var h header.CheckTransaction
	record, _, err := message.Decode(req.Body)
	if cmp.Or(err, header.Decode(req.Fields, &h)) != nil {
		return false
	}
	s.mu.Lock()
	rights := s.rights
	s.mu.Unlock()
	if rights != nil && !rights.MayEnd(topicOf(&record)) {
		return false
	}
	s.halves.note(half{string(record.Properties.Get(message.PropUniqKey)), h.LogOffset}, broker)
	req.Fields = req.Fields.With(brokerField, broker) // which the client puts in its outcome
	return true
}

// A half names a half message as an outcome does.
type half struct {
	id        string
	logOffset int64
}

// halves remembers where a client's latest half messages are, for outcomes that name no broker.
// The outcome of one that is forgotten is refused, and the broker's next check brings it back.
type halves struct {
	mu           sync.Mutex
	newer, older map[half]string
}

func (hs *halves) noteSend(id string, reply *protocol.Frame, broker string) {
	if at, err := message.ParseOffsetID(reply.Fields.Get("msgId")); err == nil {
		hs.note(half{id, at.LogOffset}, broker)
	}
}

func (hs *halves) note(h half, broker string) {
	const longestID = 128
	if len(h.id) > longestID {
		return
	}
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if hs.newer == nil || len(hs.newer) >= maxHalves/2 {
		hs.newer, hs.older = map[half]string{}, hs.newer
	}
	hs.newer[h] = broker
}

func (hs *halves) brokerOf(h half) string {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	return cmp.Or(hs.newer[h], hs.older[h])
}
