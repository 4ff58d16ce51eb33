package broker

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
)

// A ledgerPort is a connection to a member's DLedger port.
type ledgerPort struct {
	*client
	to *ledgerMember
}

func (g *ledgerGroup) dialLedger(m *ledgerMember) ledgerPort {
	return ledgerPort{g.dial(m.host.String() + ":40911"), m}
}

func (p ledgerPort) head(from *ledgerMember, term int64) dledger.Head {
	return dledger.Head{Group: "broker-a", From: from.id, To: p.to.id, Leader: from.id, Term: term, Code: dledger.OK}
}

func ledgerReply[R any](t *testing.T, resp *protocol.Frame) (reply R) {
	require.Equal(t, dledger.Answered, resp.Code)
	require.NoError(t, fastjson.Unmarshal(resp.Body, &reply))
	return reply
}

func (p ledgerPort) start(push *dledger.Push) (wait func() dledger.PushReply) {
	call, err := p.conn.Start(protocol.NewRequest(dledger.PushEntries, nil, push.AppendTo(nil)))
	require.NoError(p.t, err)
	return func() dledger.PushReply {
		resp, err := call.Wait(p.t.Context())
		require.NoError(p.t, err)
		return ledgerReply[dledger.PushReply](p.t, resp)
	}
}

func (p ledgerPort) push(push *dledger.Push) dledger.PushReply { return p.start(push)() }

func (g *ledgerGroup) transfer(leader, successor *ledgerMember) dledger.Code {
	port := g.dialLedger(leader)
	t := dledger.Transfer{Head: port.head(leader, leader.group.DLedger().Term), Old: leader.id, Successor: successor.id}
	return ledgerReply[dledger.Head](g.t, port.do(dledger.Request(dledger.TransferLeadership, &t))).Code
}

func TestTheDLedgerPortRefusesWhatMembersNeverSend(t *testing.T) {
	withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
		leader := g.master()
		port, before := g.dialLedger(leader), leader.group.DLedger()
		head := port.head(leader, before.Term)
		for _, code := range []protocol.Code{dledger.ClientAppend, dledger.ClientGet, dledger.Pull, protocol.SendMessageV2} {
			assert.Equal(t, protocol.RequestCodeNotSupported, port.do(dledger.Request(code, &head)).Code)
		}
		for _, code := range []protocol.Code{dledger.RequestVote, dledger.SendHeartbeat, dledger.PushEntries, dledger.TransferLeadership, dledger.GetMetadata} {
			resp := port.do(protocol.NewRequest(code, nil, []byte(`{"term":`)))
			assert.Equal(t, dledger.UnexpectedArgument, ledgerReply[dledger.Head](t, resp).Code)
			assert.NotEmpty(t, resp.Remark)
		}
		metadata := ledgerReply[dledger.MetadataReply](t, port.do(dledger.Request(dledger.GetMetadata, &head)))
		assert.Equal(t, leader.id, metadata.Leader)
		assert.Equal(t, "10.0.0.3:40911", metadata.Peers["n2"])
		assert.Equal(t, before.Status, leader.group.DLedger().Status)
		assert.Equal(t, before.Log, leader.group.DLedger().Log)
	})
}

func TestUnderAccessControlTheDLedgerPortServesOnlyThePeers(t *testing.T) {
	withThreeMembers(t, keys{
		"authenticationEnabled": "true", "authenticationWhitelist": "17,310", "initAuthenticationUser": `{"username":"root","password":"secret-1"}`,
		"innerClientAuthenticationCredentials": `{"accessKey":"root","secretKey":"secret-1"}`,
	}, func(t *testing.T, g *ledgerGroup) {
		g.produce(3, 100)
		g.awaitAllSent()
		leader := g.master()
		port, term := g.dialLedger(leader), leader.group.DLedger().Term
		beat := dledger.Heartbeat{Head: port.head(g.others(leader)[0], term+1)}
		_, err := port.conn.Call(t.Context(), dledger.Request(dledger.SendHeartbeat, &beat))
		assert.Error(t, err)
		assert.Equal(t, term, leader.group.DLedger().Term)
		assert.Contains(t, g.log.String(), "haAllowedAddresses=10.0.0.200")
	})
}

func TestADLedgerGroupCommitsThoughAccessControlKeepsFollowersFromTheMetadata(t *testing.T) {
	home := homeWith(t, "globalWhiteRemoteAddresses: [10.0.0.200]\n"+testAccounts)
	for _, credentials := range []string{"", `{"accessKey":"the-tenant","secretKey":"the-tenant-secret"}`} {
		settings := keys{"aclEnable": "true", "rocketmqHome": home, "innerClientAuthenticationCredentials": credentials}
		withThreeMembers(t, settings, func(t *testing.T, g *ledgerGroup) {
			g.produce(3, 100)
			g.master().kill()
			g.produce(3, 100)
			g.awaitAllSent()
		})
	}
}

func TestAnOperatorCanTransferTheLead(t *testing.T) {
	withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
		time.Sleep(time.Second)
		old := g.master()
		next, down := g.others(old)[1], g.others(old)[0]
		down.kill()
		time.Sleep(time.Second)
		assert.Equal(t, dledger.FallBehindTooMuch, g.transfer(old, down))
		assert.Equal(t, dledger.NotLeader, g.transfer(next, old))
		assert.Equal(t, dledger.OK, g.transfer(old, next))
		assert.Same(t, next, g.master())
		old.send("T", "forwarded")
		assert.Equal(t, []string{"forwarded"}, texts(next.stored("T")))
	})
}

// javaEntries returns entries of term 1 from position 0 on, with a message to T in each.
func javaEntries(count int) (entries []dledger.Entries) {
	host, pos := netip.MustParseAddrPort("10.0.0.2:10911"), int64(0)
	for i := range int64(count) {
		record := message.Record{Topic: "T", QueueOffset: i, LogOffset: pos + dledger.HeaderSize, BornHost: host, StoreHost: host, StoreTime: 1, Body: []byte{'a' + byte(i)}}
		e := record.AppendTo(dledger.AppendHeader(nil, i, 1, pos, record.Size()))
		entries, pos = append(entries, e), pos+int64(len(e))
	}
	return entries
}

func TestAFollowerTakesAJavaLeadersPushesInAnyOrder(t *testing.T) {
	withLedgerGroup(t, 3, nil, func(t *testing.T, g *ledgerGroup) {
		follower := g.members[0]
		follower.boot()
		port, entries := g.dialLedger(follower), javaEntries(8)
		head := port.head(g.members[1], 1)
		require.Equal(t, `{"code":200,"term":-1}`, string(port.do(dledger.Request(dledger.SendHeartbeat, &dledger.Heartbeat{Head: head})).Body))
		push := func(kind dledger.PushType, i int, commit int64) func() dledger.PushReply {
			return port.start(&dledger.Push{Head: head, Type: kind, CommitIndex: commit, Entries: entries[i]})
		}
		require.Equal(t, dledger.InconsistentState, push(dledger.Compare, 3, -1)().Code)
		require.Equal(t, dledger.OK, push(dledger.Truncate, 0, -1)().Code)

		third, second := push(dledger.Append, 3, 0), push(dledger.Append, 2, 0)
		assert.Equal(t, dledger.RepeatedPush, push(dledger.Append, 3, 1)().Code)
		assert.Equal(t, dledger.OK, push(dledger.Append, 1, 0)().Code)
		assert.Equal(t, dledger.OK, second().Code)
		assert.Equal(t, dledger.PushReply{Head: dledger.Head{Group: "broker-a", Term: 1, Code: dledger.OK}, Index: new(int64(3)), Count: 1, LastIndex: 3}, third())
		assert.Equal(t, []string{"a"}, texts(follower.stored("T")), "only that is committed")
		assert.Equal(t, dledger.OK, push(dledger.Append, 2, 3)().Code, "it has that entry")
		assert.Equal(t, dledger.InconsistentState, push(dledger.Append, 6, 3)().Code, "it is left behind a gap")

		entries[4][len(entries[4])-5] ^= 1
		assert.Equal(t, dledger.DiskError, push(dledger.Append, 4, 4)().Code)
		assert.Contains(t, g.log.String(), "the leader's entry 4 is damaged")
		assert.Equal(t, []string{"a", "b", "c", "d"}, texts(follower.stored("T")))
	})
}
