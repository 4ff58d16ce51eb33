package controller

import (
	"maps"
	"slices"

	"github.com/goddard-mq/goddard/internal/metrics"
	"github.com/goddard-mq/goddard/namesrv/controller/internal/election"
)

// source is ready without a leader, since the members must reach each other to elect one.
func (s *Server) source() metrics.Source {
	return metrics.Source{Ready: func() error { return nil }, Collect: func(scrape *metrics.Scrape) {
		metrics.CollectLoad(scrape, s.remoting.Load())
		s.Collect(scrape)
	}}
}

// Collect adds the controller's metrics to those of the name server that it runs in.
// Only the leader describes the groups, as the others may be behind.
func (s *Server) Collect(scrape *metrics.Scrape) {
	leads := s.member.Term() != 0
	scrape.Gauge("goddard_controller_leader", "1 on the controller that leads its quorum.").Add(metrics.Flag(leads))
	scrape.Gauge("goddard_controller_has_leader", "1 if this controller knows of a leader.").Add(metrics.Flag(s.member.Leader() != ""))
	if !leads {
		return
	}
	s.look(func(t *election.Table, live election.View) {
		for _, name := range slices.Sorted(maps.Keys(t.Groups)) {
			g, alive := t.Groups[name], 0
			for _, m := range g.Members {
				if live.Alive(g, m.ID) {
					alive++
				}
			}
			labels := []string{"broker_name", g.Name, "cluster", g.Cluster}
			scrape.Gauge("goddard_controller_master_epoch", "Grows whenever a group's master changes.").Add(float64(g.Epoch), labels...)
			scrape.Gauge("goddard_controller_has_master", "1 if a group has a master.").Add(metrics.Flag(g.Master != 0), labels...)
			scrape.Gauge("goddard_controller_in_sync_brokers", "The size of a group's in-sync set.").Add(float64(len(g.InSync)), labels...)
			scrape.Gauge("goddard_controller_live_brokers", "Brokers of a group whose heartbeats arrive.").Add(float64(alive), labels...)
		}
	})
}
