package namesrv

import (
	"strings"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/namesrv/internal/routes"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

// A producer says only "No route info of this topic", whatever the cause. This file
// finds the cause, for the name server's log.

// templateTopic has a route only while some broker creates topics on first use.
const templateTopic = "TBW102"

// routine reports whether healthy clients and brokers ask for a topic that may be
// absent or unwritable.
func routine(topic string) bool {
	return topic == templateTopic || strings.HasPrefix(topic, message.RetryPrefix) || strings.HasPrefix(topic, "rmq_sys_")
}

func explainAbsence(t *routes.Table, topic string) encodedRoute {
	var why string
	switch {
	case t.Brokers() == 0:
		why = "no broker is registered with this name server; check the brokers' namesrvAddr"
	case t.HasTopic(templateTopic):
		return encodedRoute{why: "no broker has it yet"} // the first send will create it
	default:
		why = "no broker has it, and none has autoCreateTopicEnable on; create it with mqadmin updateTopic"
	}
	if routine(topic) {
		return encodedRoute{why: why}
	}
	return encodedRoute{why: why, trouble: why}
}

// explainUnwritable returns "" if a producer can use the route.
func explainUnwritable(topic string, route body.Route) string {
	if route.OrderTopicConf != "" || (routine(topic) && topic != templateTopic) {
		return ""
	}
	why := "no broker in the client's zone has it"
	for i, q := range route.Queues {
		switch _, led := route.Brokers[i].Addrs[body.MasterID]; {
		case !led:
			why = "broker group " + q.BrokerName + " has no master"
		case !q.Perm.Has(body.PermWrite):
			why = "it has no write permission on " + q.BrokerName + "; check the topic's perm, brokerPermission and any wipeWritePerm"
		case q.WriteQueues <= 0:
			why = "it has no write queues on " + q.BrokerName
		default:
			return ""
		}
	}
	return why
}

// Each topic is reported once in a period, and only so many of them.
const (
	reportPeriod = time.Minute
	maxReports   = 32
)

type noRouteLog struct {
	mu       sync.Mutex
	since    time.Time
	reported map[report]bool
}

type report struct{ topic, cause string }

func (l *noRouteLog) report(s *session, topic, cause string) {
	const maxShown = 300
	topic = topic[:min(len(topic), maxShown)]
	l.mu.Lock()
	if now := time.Now(); now.Sub(l.since) >= reportPeriod {
		l.since, l.reported = now, map[report]bool{}
	}
	fresh := len(l.reported) < maxReports && !l.reported[report{topic, cause}]
	if fresh {
		l.reported[report{strings.Clone(topic), cause}] = true
	}
	l.mu.Unlock()
	if fresh {
		s.log.Warn("a client has no route to send on", "topic", topic, "cause", cause, "client", s.conn.RemoteAddr())
	}
}
