package remotingapi

// Replies whose bodies are records, which stay in the log until the peer reads them.

import (
	"sync"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store"
)

// maxKeptRecords is the memory beyond which a records is not kept for reuse.
const maxKeptRecords = 32 << 10

// records is store.Records as the body of a reply.
type records struct {
	store.Records
	pool *sync.Pool // or nil
}

var _ remoting.Lender = (*records)(nil)

func (a *API) newRecords() *records { return a.records.Get().(*records) }

// Release implements remoting.Source.
func (r *records) Release() {
	if r.pool != nil && r.Footprint() <= maxKeptRecords {
		r.Reset()
		r.pool.Put(r)
	}
}

// replyWith answers a request with resp's header and some records.
func (s *session) replyWith(to remoting.Ticket, resp *protocol.Frame, found *store.Records) {
	body := s.api.newRecords()
	body.Append(found)
	s.conn.ReplyFrom(to, resp, body)
}

// replyRecords is replyWith for a handler, which returns what it returns.
func (r *request) replyRecords(resp *protocol.Frame, found *store.Records) (*protocol.Frame, error) {
	r.session.replyWith(remoting.TicketOf(r.frame), resp, found)
	return nil, nil
}
