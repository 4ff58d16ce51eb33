package namesrv

// The name server's side of the HTTP port. Java's has none.

import (
	"errors"
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/metrics"
	"github.com/goddard-mq/goddard/protocol/body"
)

func openPort(cfg *conf.Namesrv, opts Options, addr string) (*metrics.Port, error) {
	return metrics.Open(metrics.Options{Settings: cfg.Metrics, Host: cfg.BindAddress, NodeType: "namesrv", NodeID: addr, Log: opts.Log, Listen: opts.Listen})
}

// ready does not ask for brokers, which could not register with a name server that gets no traffic.
func (s *Server) ready() error {
	if cfg := s.cfg.Load(); cfg.NeedWaitForService && time.Since(s.started) < cfg.WaitSecondsForService {
		return errors.New("giving brokers time to register, as needWaitForService asks")
	}
	return nil
}

func (s *Server) collect(scrape *metrics.Scrape) {
	s.mu.RLock()
	members, topics := s.table.AllMembers()
	s.mu.RUnlock()
	metrics.CollectLoad(scrape, s.remoting.Load())
	if s.controller != nil {
		s.controller.Collect(scrape)
	}
	scrape.Gauge("goddard_namesrv_topics", "Topics that have a route.").Add(float64(topics))
	scrape.Gauge("goddard_namesrv_brokers", "Registered brokers.").Add(float64(len(members)))
	for _, m := range members {
		scrape.Gauge("goddard_namesrv_broker_group_has_master", "1 if a group of brokers has one with id 0.").
			Raise(metrics.Flag(m.ID == body.MasterID), "broker_name", m.Name, "cluster", m.Cluster)
		scrape.Gauge("goddard_namesrv_broker_silence_seconds", "Time since a broker was last heard from.").
			Raise(time.Since(m.Heard).Seconds(), "address", m.Addr, "broker_id", strconv.FormatInt(m.ID, 10), "broker_name", m.Name, "cluster", m.Cluster)
	}
}
