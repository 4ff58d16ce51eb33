package forward

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/memnet"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// forwardTo passes the sends a, b and c to a master whose settings and first reply are given,
// or which hangs up if that is nil. It returns what the master got, and the codes that the client got.
func forwardTo(t *testing.T, settings string, first error) (got string, codes []protocol.Code) {
	synctest.Test(t, func(t *testing.T) {
		network := new(memnet.Network)
		master := remoting.NewServer(remoting.Config{}, remoting.Answer(func(conn *remoting.Conn, req *protocol.Frame) *protocol.Frame {
			got += string(req.Body)
			switch {
			case req.Code == protocol.GetBrokerConfig:
				return protocol.NewResponse(protocol.Success, nil, []byte(settings))
			case len(got) > 1:
				return protocol.NewResponse(protocol.Success, nil, nil)
			case first == nil:
				conn.Abort(remoting.ErrClosed)
				return nil
			}
			return protocol.ErrorResponse(first)
		}))
		defer master.Shutdown(context.Background())
		l, err := network.Listen("127.0.0.1:10911")
		require.NoError(t, err)
		master.Serve(l)
		f := New(remoting.Config{Dial: network.Dial}, slog.New(slog.DiscardHandler))
		defer f.Close()
		f.Elected(l.Addr().String(), true)
		var requests []Request
		for _, text := range []string{"a", "b", "c"} {
			send := protocol.NewRequest(protocol.SendMessageV2, nil, []byte(text))
			requests = append(requests, Request{Frame: send, Answer: func(resp *protocol.Frame) { codes = append(codes, resp.Code) }})
		}
		f.Forward(t.Context(), requests, func() {})
	})
	return got, codes
}

func TestSendThatWasNotStoredIsTriedAgainBeforeTheNext(t *testing.T) {
	for _, refusal := range []error{
		protocol.Errorf(protocol.SystemBusy, "[REJECTREQUEST]system busy, start flow control for a while"),
		protocol.Errorf(protocol.SystemError, "in-sync replicas not enough"),
		protocol.Errorf(protocol.ServiceNotAvailable, "only a master serves SEND_MESSAGE_V2"),
	} {
		got, codes := forwardTo(t, "aclEnable=false\n", refusal)
		assert.Equal(t, "aabc", got, refusal)
		assert.Equal(t, make([]protocol.Code, 3), codes, refusal)
	}
}

func TestSendThatMayBeStoredIsNotTriedAgain(t *testing.T) {
	for reply, want := range map[error]protocol.Code{
		protocol.Errorf(protocol.ServiceNotAvailable, "the message may be lost"): protocol.ServiceNotAvailable,
		protocol.Errorf(protocol.SlaveNotAvailable, ""):                          protocol.SlaveNotAvailable,
		nil: protocol.ServiceNotAvailable,
	} {
		got, codes := forwardTo(t, "", reply)
		assert.Equal(t, "abc", got, reply)
		assert.Equal(t, []protocol.Code{want, protocol.Success, protocol.Success}, codes, reply)
	}
}

func TestNothingGoesToAMasterThatWouldJudgeItByOurAddress(t *testing.T) {
	got, codes := forwardTo(t, "brokerId=0\naclEnable=true\n", nil)
	assert.Empty(t, got)
	assert.Equal(t, slices.Repeat([]protocol.Code{protocol.ServiceNotAvailable}, 3), codes)
}

func FuzzMark(f *testing.F) {
	for _, origin := range []string{"192.0.2.1:7", "[2001:db8::1]:7", "[::ffff:192.0.2.1%x]:7"} {
		f.Add(Mark(new(protocol.Frame), netip.MustParseAddrPort(origin), "theirs").Remark)
	}
	f.Add([]byte(markPrefix))
	f.Fuzz(func(t *testing.T, remark []byte) {
		req := &protocol.Frame{Remark: remark}
		assert.False(t, IsProved(req, "ours"))
		assert.False(t, IsProved(req, ""))
		if origin := OriginOf(req); origin.IsValid() {
			again := Mark(req, origin, "ours")
			assert.Equal(t, origin, OriginOf(again))
			assert.True(t, IsProved(again, "ours"))
		}
	})
}
