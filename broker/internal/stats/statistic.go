package stats

import (
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
)

// Statistic returns one of the statistics that Java names, over a minute, an hour and a day.
func (rep *Reporter) Statistic(name, key string) (*body.Statistic, error) {
	spans, found := rep.windowsOf(name, key)
	if !found {
		return nil, protocol.Errorf(protocol.SystemError, "The stats <%.255s> <%.512s> not exist", name, key)
	}
	var all [len(spans)]body.StatisticWindow
	for i, w := range spans {
		sum := w.Count
		if strings.HasSuffix(name, "_SIZE") {
			sum = w.Sum
		}
		all[i] = body.StatisticWindow{Sum: sum, PerSecond: w.PerSecond(sum)}
		if w.Times > 0 {
			all[i].PerRequest = float64(sum) / float64(w.Times)
		}
	}
	return &body.Statistic{Minute: all[rate.Minute], Hour: all[rate.Hour], Day: all[rate.Day]}, nil
}

// windowsOf finds a statistic. As on Java, there is none until it has counted something.
func (rep *Reporter) windowsOf(name, key string) (_ rate.Windows, found bool) {
	topic, group, _ := strings.Cut(key, "@")
	windows := &rep.cfg.Counters.windows
	whole := func(windowed *rate.Windowed, onlyUsers bool, kinds ...rate.Kind) (rate.Windows, bool) {
		total, users := rep.cfg.Meters.Total(kinds...)
		if onlyUsers {
			total = users
		}
		return windowed.Windows(), total.Count > 0 && key == rep.cfg.Settings.Get().BrokerClusterName
	}
	switch name {
	case "TOPIC_PUT_NUMS", "TOPIC_PUT_SIZE":
		return rep.cfg.Meters.Windows(key, "", rate.Puts()...)
	case "GROUP_GET_NUMS", "GROUP_GET_SIZE":
		return rep.cfg.Meters.Windows(topic, group, rate.Gets()...)
	case "SNDBCK_PUT_NUMS":
		return rep.cfg.Meters.Windows(topic, group, rate.SentBack)
	case "GROUP_CK_NUMS":
		return rep.cfg.Meters.Windows(topic, group, rate.Checkpoints)
	case "GROUP_ACK_NUMS":
		return rep.cfg.Meters.Windows(topic, group, rate.Acks)
	case "BROKER_PUT_NUMS":
		return whole(&windows.puts, false, rate.Puts()...)
	case "BROKER_GET_NUMS":
		return whole(&windows.gets, false, rate.Gets()...)
	case "BROKER_PUT_NUMS_WITHOUT_SYSTEM_TOPIC":
		return whole(&windows.usersPuts, true, rate.Puts()...)
	case "BROKER_GET_NUMS_WITHOUT_SYSTEM_TOPIC":
		return whole(&windows.usersGets, true, rate.Gets()...)
	case "BROKER_CK_NUMS":
		return whole(&windows.checkpoints, false, rate.Checkpoints)
	case "BROKER_ACK_NUMS":
		return whole(&windows.acks, false, rate.Acks)
	}
	return rate.Windows{}, false
}
