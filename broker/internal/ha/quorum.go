package ha

// How a Member finds the controllers' leader, and asks it questions.

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const (
	askTimeout  = 3 * time.Second
	seekTimeout = time.Second
	// lookupPeriod is how long the addresses behind a controller's name are believed.
	lookupPeriod = 30 * time.Second
)

func codeOf(err error) protocol.Code {
	if refusal, ok := errors.AsType[*protocol.Error](err); ok {
		return refusal.Code
	}
	return protocol.Success
}

// lookUp returns the controllers' addresses, which it may have to resolve.
func (m *Member) lookUp(ctx context.Context) (addrs []string) {
	if !m.Settings.FetchControllerAddrByDNSLookup {
		return m.Settings.ControllerAddr
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	for _, name := range m.Settings.ControllerAddr {
		host, port, _ := net.SplitHostPort(name) // conf has checked it
		found, err := net.DefaultResolver.LookupHost(ctx, host)
		if err != nil {
			m.Log.Warn("cannot resolve controllerAddr", "error", err)
		}
		for _, ip := range found {
			addrs = append(addrs, net.JoinHostPort(ip, port))
		}
	}
	return addrs
}

// seek asks every controller at once. It takes the first that says that it leads,
// or else another's word for who does.
func (m *Member) seek(ctx context.Context) (leader string, err error) {
	ctx, cancel := context.WithTimeout(ctx, seekTimeout)
	var calls sync.WaitGroup
	defer calls.Wait()
	defer cancel()
	type answer struct {
		header.ControllerMetadata
		from string
		err  error
	}
	addrs := *m.controllers.Load()
	answers := make(chan answer, len(addrs))
	for _, addr := range addrs {
		calls.Go(func() {
			a := answer{from: addr}
			a.err = m.call(ctx, addr, protocol.NewRequest(protocol.ControllerGetMetadataInfo, nil, nil), &a.ControllerMetadata, nil)
			answers <- a
		})
	}
	err = errors.New("the controllers have no leader")
	for range addrs {
		switch a := <-answers; {
		case a.err != nil && !m.reached.Load():
			err = a.err
		case a.err != nil:
		case a.IsLeader:
			m.reached.Store(true)
			return a.from, nil
		default:
			if m.reached.Store(true); a.LeaderAddr != "" {
				leader = a.LeaderAddr
			}
		}
	}
	if leader != "" {
		return leader, nil
	}
	return "", err
}

// withLeader runs calls on the connection to the leader. Any goroutine may call it.
func (m *Member) withLeader(ctx context.Context, calls func(context.Context, *remoting.Conn) error) error {
	leader := m.leader.Load()
	if leader == nil {
		found, err := m.seek(ctx)
		if err != nil {
			return err
		}
		leader = &found
		m.leader.Store(leader)
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	conn, err := m.client.Conn(ctx, *leader)
	if err == nil {
		err = calls(ctx, conn)
	}
	if err == nil {
		return nil
	}
	if !isVerdict(err) {
		m.leader.CompareAndSwap(leader, nil)
	}
	return fmt.Errorf("the controller at %s: %w", *leader, err)
}

// ask sends a request to the leader, and decodes the reply into those of its parts that are not nil.
func (m *Member) ask(ctx context.Context, code protocol.Code, h header.Header, content any, replyHeader header.Header, replyBody any) error {
	return m.withLeader(ctx, func(ctx context.Context, conn *remoting.Conn) error {
		return call(ctx, conn, request(code, h, content), replyHeader, replyBody)
	})
}

// askAfterHeartbeat is ask, once the leader has answered a heartbeat on the same connection.
func (m *Member) askAfterHeartbeat(ctx context.Context, code protocol.Code, h header.Header, content any, replyHeader header.Header, replyBody any) error {
	return m.withLeader(ctx, func(ctx context.Context, conn *remoting.Conn) error {
		if err := call(ctx, conn, request(protocol.BrokerHeartbeat, m.report(), nil), nil, nil); err != nil {
			return err
		}
		return call(ctx, conn, request(code, h, content), replyHeader, replyBody)
	})
}

// lookUpTerm asks the leader for the group's term. Its Master is 0 if the group has none.
func (m *Member) lookUpTerm(ctx context.Context) (Term, error) { return m.termBy(ctx, m.ask) }

// consult is lookUpTerm after a heartbeat.
func (m *Member) consult(ctx context.Context) (Term, error) {
	return m.termBy(ctx, m.askAfterHeartbeat)
}

func (m *Member) termBy(ctx context.Context, ask func(context.Context, protocol.Code, header.Header, any, header.Header, any) error) (term Term, err error) {
	var master header.Master
	err = ask(ctx, protocol.ControllerGetReplicaInfo, &header.GetReplicaInfo{BrokerName: m.Group.BrokerName}, nil, &master, &term.InSync)
	term.Epoch, term.Self = master.Epoch.Value, m.self.Load()
	if master.Addr != "" {
		term.Master, term.MasterAddr = master.BrokerID.Value, master.Addr
	}
	return term, err
}

// Replicas returns the addresses of the group's brokers, as the controller's leader has
// them. Any goroutine may call it, once Run has given the broker a role.
func (m *Member) Replicas(ctx context.Context) (addrs []string, err error) {
	replicas, err := m.replicas(ctx)
	for _, replica := range replicas {
		addrs = append(addrs, replica.Addr)
	}
	return addrs, err
}

func (m *Member) replicas(ctx context.Context) ([]body.Replica, error) {
	leader, err := m.seek(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var data body.SyncStateData
	if err := m.call(ctx, leader, request(protocol.ControllerGetSyncStateData, nil, []string{m.Group.BrokerName}), nil, &data); err != nil {
		return nil, err
	}
	group := data.Groups[m.Group.BrokerName]
	return slices.Concat(group.InSync, group.NotInSync), nil
}

// isVerdict reports whether a leader has weighed a request and refused it.
func isVerdict(err error) bool {
	switch code := codeOf(err); code {
	case protocol.ControllerNotLeader, protocol.ControllerJraftInternalError:
		return false
	default:
		return code >= protocol.ControllerFencedMasterEpoch && code <= protocol.ControllerBrokerLiveInfoNotExists
	}
}

func request(code protocol.Code, h header.Header, content any) *protocol.Frame {
	req := protocol.NewRequest(code, nil, nil)
	if h != nil {
		req.Fields = header.Encode(h)
	}
	if content != nil {
		req.Body = fastjson.Marshal(content)
	}
	return req
}

func refuseRequest(_ *remoting.Conn, req *protocol.Frame) *protocol.Frame {
	return remoting.NotSupported(req)
}

func (m *Member) call(ctx context.Context, addr string, req *protocol.Frame, replyHeader header.Header, replyBody any) error {
	conn, err := m.client.Conn(ctx, addr)
	if err == nil {
		err = call(ctx, conn, req, replyHeader, replyBody)
	}
	if err != nil {
		return fmt.Errorf("the controller at %s: %w", addr, err)
	}
	return nil
}

func call(ctx context.Context, conn *remoting.Conn, req *protocol.Frame, replyHeader header.Header, replyBody any) error {
	resp, err := conn.Call(ctx, req)
	if err != nil {
		return err
	}
	err = resp.Err()
	if err == nil && replyHeader != nil {
		err = header.Decode(resp.Fields, replyHeader)
	}
	if err == nil && replyBody != nil && len(resp.Body) > 0 {
		err = fastjson.Unmarshal(resp.Body, replyBody)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", req.Name(), err)
	}
	return nil
}
