package namesrv

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/goddard-mq/goddard/namesrv/internal/routes"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

var errExpired = errors.New("its broker was silent for too long")

func (s *Server) logFor(who header.BrokerIdentity) *slog.Logger {
	return s.log.With("cluster", who.ClusterName, "broker", who.BrokerName, "id", who.BrokerID, "addr", who.BrokerAddr)
}

func (s *session) registerBroker(h *header.RegisterBroker, req *protocol.Frame) (reply, error) {
	cfg, log := s.cfg.Load(), s.logFor(h.BrokerIdentity)
	var out routes.Outcome
	content, err := body.DecodeRegistration(req.Body, h.BodyCRC32, req.Version)
	if err == nil {
		r := routes.Registration{RegisterBroker: *h, Registration: content, Conn: s.conn, Prune: cfg.DeleteTopicWithBrokerRegistration}
		s.registered = true
		s.change(func(t *routes.Table) {
			out, err = t.Register(r, time.Now())
			s.notify(out.Notice)
		})
	}
	if err != nil {
		// The broker only logs this, if it waits for the answer at all.
		log.Warn("refused a broker's registration", "peer", s.conn.RemoteAddr(), "cause", err)
		if errors.Is(err, body.ErrCRC) {
			return reply{fields: protocol.Fields{}}, err
		}
		return reply{}, err
	}
	switch {
	case out.OutrankedBy != "":
		log.Warn("ignored a registration: another broker holds its id with a higher state version", "holder", out.OutrankedBy)
	case out.Displaced != "":
		log.Warn("broker took the id of another; if both are running, they need different ids or names", "other", out.Displaced)
	case out.Joined:
		log.Info("broker registered", "topics", len(content.Table.Topics))
	}
	for _, l := range cfg.ExtraListeners {
		if out.Joined && out.Listeners.Addr(l.Name) == "" {
			log.Warn("broker has no address in advertisedListeners for one of our listeners, whose clients get its main address", "listener", l.Name)
		}
	}
	if out.Joined && out.OtherCluster != "" {
		log.Warn("broker name is in use in another cluster, so their routes are mixed", "other", out.OtherCluster)
	}
	answer := reply{fields: header.Encode(&out.Reply)}
	if orders, ok := s.kv.Namespace(body.OrderTopicNamespace); ok && cfg.ReturnOrderTopicConfigToBroker {
		// Java's brokers take the reply for all the order topics, so only one that asks gets a part.
		if h.Partial.Or(false) {
			orders = among(orders, content.Table.Topics)
		}
		answer.body = fastjson.Marshal(body.KVTable{Table: orders})
	}
	return answer, nil
}

// among returns the order topics that a registration lists.
func among(orders map[string]string, topics map[string]body.TopicConfig) map[string]string {
	listed := map[string]string{}
	for name := range topics {
		if order, ok := orders[name]; ok {
			listed[name] = order
		}
	}
	return listed
}

func (s *session) unregisterBroker(h *header.UnregisterBroker, _ *protocol.Frame) (reply, error) {
	s.drop("it unregistered", func(t *routes.Table) []routes.Departure { return t.Unregister(h.BrokerName, h.BrokerAddr) })
	return reply{}, nil
}

// Closed implements remoting.Handler.
func (s *session) Closed(reason error) {
	if s.registered {
		s.drop(fmt.Sprint("its connection closed: ", reason), func(t *routes.Table) []routes.Departure { return t.Disconnect(s.conn) })
	}
}

// drop runs a change that takes brokers out of the routes.
func (s *Server) drop(cause string, remove func(*routes.Table) []routes.Departure) (gone []routes.Departure) {
	s.change(func(t *routes.Table) {
		gone = remove(t)
		for _, d := range gone {
			s.notify(d.Notice)
		}
	})
	for _, d := range gone {
		s.logFor(d.BrokerIdentity).Info("broker left the routes", "cause", cause)
	}
	return gone
}

// expire drops silent brokers until ctx ends.
func (s *Server) expire(ctx context.Context) {
	interval := s.cfg.Load().ScanNotActiveBrokerInterval
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.rescan:
			if next := s.cfg.Load().ScanNotActiveBrokerInterval; next != interval {
				interval = next
				ticker.Reset(interval)
			}
		case <-ticker.C:
			gone := s.drop("it was silent for too long", func(t *routes.Table) []routes.Departure { return t.Expire(time.Now()) })
			for _, d := range gone {
				// Java hangs up even on a connection that live brokers share.
				if !read(s, func(t *routes.Table) bool { return t.Uses(d.Conn) }) {
					d.Conn.(*remoting.Conn).Abort(errExpired)
				}
			}
		}
	}
}

// queryDataVersion is a heartbeat too, whether or not the version has changed.
func (s *session) queryDataVersion(h *header.QueryDataVersion, req *protocol.Frame) (reply, error) {
	var theirs, ours body.DataVersion
	if len(req.Body) > 0 {
		if err := fastjson.Unmarshal(req.Body, &theirs); err != nil {
			return reply{}, err
		}
	}
	var known, complete bool
	s.change(func(t *routes.Table) { ours, known, complete = t.Touch(h.ClusterName, h.BrokerAddr, time.Now()) })
	answer := reply{fields: header.Encode(&header.QueryDataVersionReply{Changed: !complete || len(req.Body) == 0 || ours != theirs})}
	if known {
		answer.body = fastjson.Marshal(ours)
	}
	return answer, nil
}

func (s *session) brokerHeartbeat(h *header.QueryDataVersion, _ *protocol.Frame) (reply, error) {
	s.change(func(t *routes.Table) { t.Touch(h.ClusterName, h.BrokerAddr, time.Now()) })
	return reply{}, nil
}

func (s *session) memberGroup(h *header.GetMemberGroup, _ *protocol.Frame) (reply, error) {
	addrs := read(s.Server, func(t *routes.Table) map[int64]string { return t.Members(h.BrokerName) })
	return jsonReply(body.MemberGroup{Group: body.Members{Cluster: h.ClusterName, BrokerName: h.BrokerName, Addrs: addrs}})
}

func (s *session) clusterInfo(*protocol.Frame) (reply, error) {
	return jsonReply(read(s.Server, func(t *routes.Table) body.ClusterInfo { return t.ClusterInfo(s.listener) }))
}
