package stats

import (
	"net"
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/internal/metrics"
)

func (rep *Reporter) collectReplication(s *metrics.Scrape) {
	status, role := rep.cfg.Replication(), "slave"
	if status.Master {
		role = "master"
	}
	s.Gauge("goddard_broker_role", "Always 1.").Add(1, "broker_id", strconv.FormatInt(rep.cfg.Registrar.Identity().Header.BrokerID, 10), "role", role)
	if !status.Master {
		heard := time.UnixMilli(max(status.Link.LastRead, rep.cfg.Counters.started.UnixMilli()))
		s.Gauge("goddard_replication_master_silence_seconds", "Time since a slave heard from a master.").Add(time.Since(heard).Seconds())
		return
	}
	s.Gauge("goddard_replication_slaves", "Slaves that are connected.").Add(float64(len(status.Slaves)))
	s.Gauge("goddard_replication_in_sync_slaves", "Slaves that are in sync.").Add(float64(status.InSyncSlaves))
	for _, slave := range status.Slaves {
		// Its port changes with each connection, which would start a new series.
		host, _, _ := net.SplitHostPort(slave.Addr)
		s.Gauge("goddard_replication_lag_bytes", "Bytes of the log that the slaves on a host lack.").Raise(float64(slave.Lag), "slave", host)
	}
}
