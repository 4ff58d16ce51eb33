package broker

import (
	"strconv"

	"github.com/goddard-mq/goddard/internal/metrics"
)

func (b *Broker) collectReplication(s *metrics.Scrape) {
	role := "slave"
	if b.role() == master {
		role = "master"
	}
	s.Gauge("goddard_broker_role", "Always 1.").Add(1, "broker_id", strconv.FormatInt(b.registrar.Identity().Header.BrokerID, 10), "role", role)
}
