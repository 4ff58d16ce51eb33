package compare

// A broker's figures depend on its machine, its age and its sampling.

import (
	"errors"
	"regexp"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
)

const (
	double    = `-?\d+\.\d+(E-?\d+)?`
	byteCount = `(\d+ B|\d+\.\d [KMGTPE]iB)`
)

// figureForms says what each of a broker's figures looks like. The first match wins.
var figureForms = []struct{ key, ours, java *regexp.Regexp }{
	// Java leaves a rate out until it has run for that long.
	{whole(`(put|get\w+)Tps`), whole(`"` + double + ` ` + double + ` ` + double + `"`), whole(`"(` + double + `)?( (` + double + `)?){2}"`)},
	{whole(`putMessageDistributeTime`), whole(`"(\[[^\]]+\]:\d+ ){13}"`), whole(`"null"`)},
	{whole(`runtime`), whole(`"\[ \d+ days, \d+ hours, \d+ minutes, \d+ seconds \]"`), nil},
	{whole(`commitLogDirCapacity`), whole(`"Total : ` + byteCount + `, Free : ` + byteCount + `\."`), nil},
	{whole(`remainHowManyDataToFlush`), whole(`"` + byteCount + `"`), whole(`"-\d+ B"`)},
	{whole(`putLatency\d+`), whole(`"\d+\.\d\d"`), nil},
	{whole(`\w+DiskRatio.*|putMessageAverageSize|timer\w+Tps`), whole(`"` + double + `"`), nil},
	{whole(`.*`), whole(`"-?\d+"`), nil},
}

var figureRules = []Rule{{
	Name:  "Runtime statistic of a broker",
	Where: "The reply to `GET_BROKER_RUNTIME_INFO` (28), except for the broker's version and state",
	Holds: "Both values have the form that tools parse, such as a whole number, a decimal number, three rates, or a size with its unit. " +
		"Either server may list more delay levels than the other.",
	places: []place{at(`body/table/([^b].*|bootTimestamp)`, protocol.GetBrokerRuntimeInfo)},
	check: func(_ *walk, path, want, got string) error {
		for _, form := range figureForms {
			if form.key.MatchString(strings.TrimPrefix(path, "body/table/")) {
				fits := func(value string) bool {
					return form.ours.MatchString(value) || (form.java != nil && form.java.MatchString(value))
				}
				if fits(want) && fits(got) {
					return nil
				}
				break
			}
		}
		return errors.New("not in that figure's form")
	},
}, {
	Name:   "Sampled statistic",
	Where:  "The reply to `VIEW_BROKER_STATS_DATA` (315), which Java samples periodically",
	Holds:  "The values are numbers of the same type, and are not negative.",
	places: []place{at(`body/stats\w+/(sum|tps|avgpt)`, protocol.ViewBrokerStatsData)},
	check: func(w *walk, path, want, got string) error {
		if strings.HasSuffix(path, "/sum") {
			return both(whole(`\d+`), "not a count")(w, path, want, got)
		}
		return both(whole(`\d+\.\d+(E-?\d+)?`), "not a rate")(w, path, want, got)
	},
}}

var levelProgress = whole(`"\d+,\d+"`)

// openFigures restates the keys that are made from a server's directory or its past.
func openFigures(root *node) {
	body := root.kids["body"]
	if body == nil || body.kids["table"] == nil {
		return
	}
	table := body.kids["table"].kids
	for key, value := range table {
		if strings.HasPrefix(key, "commitLogDiskRatio_/") {
			delete(table, key)
			table["commitLogDiskRatio_(directory)"] = value
		} else if strings.HasPrefix(key, "scheduleMessageOffset_") && levelProgress.MatchString(value.text) {
			delete(table, key)
		}
	}
}

var figureDifferences = []Known{{
	Name: "A broker's figures keep their old keys", From: v5,
	Reason: "Goddard's reply to `GET_BROKER_RUNTIME_INFO` (28) still includes `brokerVersion` and `getTransferedTps`. " +
		"Without the first key, rocketmq-exporter discards all of a broker's statistics. Its older releases do the same without the second.",
	signs: []sign{lacks(`body/table/(brokerVersion|getTransferedTps)`, protocol.GetBrokerRuntimeInfo)},
}}

var figureChanges = []Known{{
	Name: "Figures that 5.x added", Before: v5,
	Reason: "The reply to `GET_BROKER_RUNTIME_INFO` (28) lacks `brokerActive`, `getTransferredTps` and the statistics of timers, acks and lite pulls.",
	signs:  []sign{lacks(`body/table/(brokerActive|getTransferredTps|timer\w+|(ack|litePull)ThreadPool\w+)`, protocol.GetBrokerRuntimeInfo)},
}, {
	Name: "The broker's version", Before: v5_5,
	Reason: "The reply to `GET_BROKER_RUNTIME_INFO` (28) gives that release's own version.",
	signs:  []sign{shows(`body/table/brokerVersion(Desc)?`, `.*`, `.*`, protocol.GetBrokerRuntimeInfo)},
}}
