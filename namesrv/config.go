package namesrv

import (
	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/namesrv/internal/remoteconf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

func (s *session) putKV(h *header.PutKV, _ *protocol.Frame) (reply, error) {
	return s.changeKV(h.Namespace, h.Key, func() error { return s.kv.Put(h.Namespace, h.Key, h.Value) })
}

func (s *session) deleteKV(h *header.KVKey, _ *protocol.Frame) (reply, error) {
	return s.changeKV(h.Namespace, h.Key, func() error { return s.kv.Delete(h.Namespace, h.Key) })
}

// changeKV answers success only once the change is on disk. Java answers it even
// when the write fails.
func (s *session) changeKV(namespace, key string, change func() error) (reply, error) {
	log := s.log.With("namespace", namespace, "key", key, "peer", s.conn.RemoteAddr())
	s.conn.Flush()
	if err := change(); err != nil {
		log.Warn("KV config was not changed", "cause", err)
		return reply{}, err
	}
	if namespace == body.OrderTopicNamespace {
		s.forgetRoutes()
	}
	log.Info("changed KV config")
	return reply{}, nil
}

func (s *session) getKV(h *header.KVKey, _ *protocol.Frame) (reply, error) {
	value, ok := s.kv.Get(h.Namespace, h.Key)
	if !ok {
		return reply{fields: protocol.Fields{}}, protocol.Errorf(protocol.QueryNotFound, "KV namespace %.200q has no key %.200q", h.Namespace, h.Key)
	}
	return reply{fields: header.Encode(&header.KVValue{Value: value})}, nil
}

func (s *session) listKV(h *header.KVNamespace, _ *protocol.Frame) (reply, error) {
	table, ok := s.kv.Namespace(h.Namespace)
	if !ok {
		return reply{}, protocol.Errorf(protocol.QueryNotFound, "there is no KV namespace %.200q", h.Namespace)
	}
	return jsonReply(body.KVTable{Table: table})
}

// updateSettings takes only the typed settings that conf allows, and all or none.
func (s *session) updateSettings(req *protocol.Frame) (reply, error) {
	s.conn.Flush()
	s.updating.Lock()
	defer s.updating.Unlock()
	next, err := s.cfg.Load().Update(req.Body)
	if err := remoteconf.Refusal(s.log, s.conn.RemoteAddr(), err); err != nil {
		return reply{}, err
	}
	s.cfg.Store(next)
	s.forgetRoutes()
	wakeup.Send(s.rescan)
	s.log.Info("changed settings", "peer", s.conn.RemoteAddr(), "change", string(req.Body))
	return reply{}, nil
}

func (s *session) settings(*protocol.Frame) (reply, error) {
	return reply{body: []byte(s.cfg.Load().Text())}, nil
}
