package replay

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol"
)

// FuzzAnyExchangeCanBePlanned goes through all that reads a captured frame, short of sending it.
func FuzzAnyExchangeCanBePlanned(f *testing.F) {
	reader, err := capture.Open(nil, "../../../../pcaps/5.5.0/mqadmin.pcap.gz", "../../../../pcaps/4.9.7/java-client-binary.pcap.gz")
	require.NoError(f, err)
	defer reader.Close()
	seeded := map[protocol.Code]bool{}
	for e, err := range reader.All() {
		require.NoError(f, err)
		if e.Frame != nil && e.Request != nil && !seeded[e.Request.Frame.Code] {
			seeded[e.Request.Frame.Code] = true
			f.Add(e.Request.Frame.AppendTo(nil), e.Frame.AppendTo(nil))
		}
	}
	f.Fuzz(func(t *testing.T, rawRequest, rawReply []byte) {
		var request, reply protocol.Frame
		if request.Decode(rawRequest) != nil || reply.Decode(rawReply) != nil || request.IsResponse() || !reply.IsResponse() {
			return
		}
		c := &capture.Conn{Protocol: capture.Remoting}
		s, err := readScript(t.Context(), func(yield func(*capture.Event, error) bool) {
			for range 2 {
				asked := &capture.Event{Kind: capture.Frame, Conn: c, FromClient: true, Frame: &request}
				yield(asked, nil)
				yield(&capture.Event{Kind: capture.Frame, Conn: c, Frame: &reply, Request: asked}, nil)
			}
		})
		require.NoError(t, err)
		p, b := newPlayer(t.Context(), s, Options{}), s.conns[0].server
		b.comparer = compare.New(compare.Options{})
		b.rewriter = newRewriter(b.comparer, s.clocks(b))
		for i := range s.steps {
			x, other := s.steps[i].x, protocol.NewResponse(protocol.TopicNotExist, nil, nil)
			got := compare.Half{Request: b.rewriter.request(x), Reply: &reply, Began: time.Now(), Ended: time.Now()}
			b.rewriter.learn(x, got)
			p.judge(&s.steps[i], got)
			got.Reply = other
			p.judge(&s.steps[i], got)
			p.noteChanges(x)
			p.diverge(x)
		}
	})
}
