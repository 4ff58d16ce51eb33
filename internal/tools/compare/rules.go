package compare

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// A Rule says when two unequal values correspond.
type Rule struct {
	// Name is the sort of value, Where the places that hold it, and Holds the
	// test that a pair must pass. All are Markdown.
	Name, Where, Holds string

	places []place
	check  func(w *walk, path, want, got string) error
}

// A place is a path in the frames that answer, or are, certain requests.
type place struct {
	requests codes // none for all
	path     *regexp.Regexp
}

type codes = []protocol.Code

func at(path string, requests ...protocol.Code) place { return place{requests, whole(path)} }

func (p place) has(request protocol.Code, path string) bool {
	return (len(p.requests) == 0 || slices.Contains(p.requests, request)) && p.path.MatchString(path)
}

var (
	sends   = codes{protocol.SendMessage, protocol.SendMessageV2, protocol.SendBatchMessage}
	pulls   = codes{protocol.PullMessage, protocol.LitePullMessage}
	reads   = codes{protocol.PullMessage, protocol.LitePullMessage, protocol.QueryMessage, protocol.ViewMessageByID, protocol.PopMessage, protocol.PeekMessage, protocol.CheckTransactionState, protocol.ConsumeMessageDirectly}
	configs = codes{protocol.GetBrokerConfig, protocol.GetNamesrvConfig, protocol.GetControllerConfig}
	stats   = codes{protocol.GetTopicStatsInfo, protocol.GetConsumeStats}
	tables  = codes{protocol.GetAllTopicConfig, protocol.GetAllSubscriptionGroupConfig, protocol.GetAllConsumerOffset}
)

// Rules lists every way in which unequal values may count as the same.
func Rules() []Rule { return slices.Clone(rules) }

var rules = slices.Concat([]Rule{{
	Name:  "Address",
	Where: "Routes, registrations, connection lists, a record's born host and store host, and ports in settings",
	Holds: "The values are equal, or each is the same end of the corresponding connection or listener.",
	places: []place{
		at(`body/\d+/(born|store)Host`, reads...),
		at(`body/.*(brokerAddrs/\d+|clientAddr)|fields/(brokerAddr|haServerAddr|masterAddr)`),
		at(`body/(listenPort|haListenPort|namesrvAddr)`, configs...),
	},
	check: func(w *walk, _, want, got string) error { return w.sameAddress(want, got) },
}, {
	Name:   "Address of any broker",
	Where:  "`brokerAddr` in the list of system topics, for which Java takes the first entry of a hash table",
	Holds:  "Each value is a host and a port.",
	places: []place{at(`body/brokerAddr`, protocol.GetSystemTopicListFromNS)},
	check:  both(whole(`".+:\d+"`), "not an address"),
}, {
	Name:   "Directory",
	Where:  "Paths in settings",
	Holds:  "The values are equal, or are the same path under each server's own directory.",
	places: []place{at(`body/\w*(Path|Home|Dir)\w*`, configs...)},
	check:  sameDirectory,
}, {
	Name:   "Commit log offset",
	Where:  "Records, and `indexLastUpdatePhyoffset`",
	Holds:  "The values are not negative, and are paired one to one for the whole conversation.",
	places: []place{at(`body/\d+/logOffset`, reads...), at(`fields/indexLastUpdatePhyoffset`, protocol.QueryMessage)},
	check:  sameLogOffset,
}, {
	Name:   "Offset message id",
	Where:  "`msgId` in the reply to a send",
	Holds:  "Both replies have the same number of ids, in upper case. The address and the commit log offset in each id pass their own rules.",
	places: []place{at(`fields/msgId`, sends...)},
	check:  sameIDs,
}, {
	Name:   "Unique key",
	Where:  "`UNIQ_KEY` and `transactionId`",
	Holds:  "If the client sent a key, both values are that key. Otherwise each has 32 or 56 hexadecimal digits, and they are paired one to one.",
	places: []place{at(`body/\d+/properties/UNIQ_KEY`, reads...), at(`fields/transactionId`, sends...)},
	check:  sameUniqueKey,
}, {
	Name:  "Time",
	Where: "Store times in records, in statistics, and in replies about the index or a queue",
	Holds: "If either value is 0 or -1, they must be equal. " +
		"Otherwise neither is in the future, and both fall during the same request of the conversation, or both before the conversation began.",
	places: []place{
		at(`body/\d+/storeTimestamp`, reads...),
		at(`fields/(timestamp|indexLastUpdateTimestamp)`, protocol.GetEarliestMsgStoreTime, protocol.QueryMessage),
		at(`body/offsetTable/.*/last(Update)?Timestamp`, stats...),
	},
	check: sameTime,
}, {
	Name:  "Data version",
	Where: "A broker's tables of topics and groups, and its registration",
	Holds: "Each value is a counter and a valid timestamp. " +
		"They are paired one to one for each table, so a version changes on one server exactly when it changes on the other.",
	places: []place{
		at(`body/(topicConfigSerializeWrapper/)?dataVersion/counter@timestamp`,
			protocol.GetAllTopicConfig, protocol.GetAllSubscriptionGroupConfig, protocol.RegisterBroker),
	},
	check: sameDataVersion,
}, {
	Name:  "Unpaired data version",
	Where: "The versions of offsets, settings and queue mappings, which Java renews after a number of updates or at each use",
	Holds: "Each value is a counter and a valid timestamp.",
	places: []place{
		at(`body/.*mappingDataVersion/counter@timestamp`),
		at(`body/dataVersion/counter@timestamp`, protocol.GetAllConsumerOffset),
		at(`fields/version/counter@timestamp`, protocol.GetBrokerConfig),
	},
	check: both(dataVersionForm, "not a data version"),
}, {
	Name:   "Rate",
	Where:  "`consumeTps` and `topicPutTps`, which Java samples periodically",
	Holds:  "Each value is a decimal number that is not negative.",
	places: []place{at(`body/(consumeTps|topicPutTps)`, stats...)},
	check:  both(whole(`\d+\.\d+(E-?\d+)?`), "not a rate"),
}}, adminRules, figureRules, accessRules, controllerRules, replicaRules, popRules, timerRules, featureRules)

var (
	dataVersionForm = whole(`\d+@[1-9]\d{12}`)
	hexID           = whole(`[0-9A-F]{32}|[0-9A-F]{56}`)
)

func ruleFor(request protocol.Code, path string) *Rule {
	for i := range rules {
		if slices.ContainsFunc(rules[i].places, func(p place) bool { return p.has(request, path) }) {
			return &rules[i]
		}
	}
	return nil
}

func both(form *regexp.Regexp, otherwise string) func(*walk, string, string, string) error {
	return func(_ *walk, _, want, got string) error {
		if want != got && (!form.MatchString(want) || !form.MatchString(got)) {
			return errors.New(otherwise)
		}
		return nil
	}
}

func (c *Comparer) sameAddress(want, got string) error {
	if want == got {
		return nil
	}
	if strings.HasPrefix(want, `"`) == strings.HasPrefix(got, `"`) && c.declared[pair{javaAddress(want), javaAddress(got)}] {
		return nil
	}
	return errors.New("not the corresponding address")
}

// javaAddress respells an address, which Java writes without brackets, as Go does.
func javaAddress(text string) string {
	text = strings.Trim(text, `"`)
	if colon := strings.LastIndexByte(text, ':'); colon > 0 && text[0] != '[' {
		if addr, err := netip.ParseAddrPort("[" + text[:colon] + "]" + text[colon:]); err == nil {
			return addr.String()
		}
	}
	return text
}

func sameDirectory(w *walk, _, want, got string) error {
	for p := range w.declared {
		if rest, ok := strings.CutPrefix(want, p.want); ok && got == p.got+rest {
			return nil
		}
	}
	if want != got {
		return errors.New("not the corresponding path")
	}
	return nil
}

func sameLogOffset(w *walk, path, want, got string) error {
	if _, err := strconv.ParseUint(got, 10, 63); err != nil && want != got {
		return errors.New("not a log offset")
	}
	// An empty index gives 0, which is then no message's offset.
	if want == "0" && got == "0" && strings.HasPrefix(path, "fields/index") {
		return nil
	}
	return w.mapping(string(LogOffset)).bind(want, got)
}

func sameIDs(w *walk, _, want, got string) error {
	wants, gots := strings.Split(want, ","), strings.Split(got, ",")
	if len(wants) != len(gots) {
		return fmt.Errorf("%d ids for %d", len(gots), len(wants))
	}
	for i := range wants {
		wantID, wantErr := message.ParseOffsetID(wants[i])
		gotID, gotErr := message.ParseOffsetID(gots[i])
		if wantErr != nil || gotErr != nil || !hexID.MatchString(gots[i]) {
			return errors.New("not an offset message id")
		}
		if err := w.sameAddress(wantID.Host.String(), gotID.Host.String()); err != nil {
			return err
		}
		if err := sameLogOffset(w, "", fmt.Sprint(wantID.LogOffset), fmt.Sprint(gotID.LogOffset)); err != nil {
			return err
		}
	}
	return nil
}

func sameUniqueKey(w *walk, path, want, got string) error {
	if err := both(hexID, "not a unique key")(w, path, want, got); err != nil {
		return err
	}
	return w.mapping(string(UniqueKey)).bind(want, got)
}

func sameTime(w *walk, path, wantText, gotText string) error {
	want, _ := protocol.ParseInt([]byte(wantText))
	got, _ := protocol.ParseInt([]byte(gotText))
	if want < earliestTime || got < earliestTime {
		if wantText != gotText {
			return errors.New("not both times")
		}
		return nil
	}
	if w.clock.future(0, want) || w.clock.future(1, got) {
		return errors.New("in the future")
	}
	wantFirst, wantLast := w.clock.place(0, want)
	gotFirst, gotLast := w.clock.place(1, got)
	if wantLast < gotFirst || gotLast < wantFirst {
		return fmt.Errorf("in exchange %d, not %d", gotLast+1, wantLast+1)
	}
	if strings.HasSuffix(path, "/storeTimestamp") {
		w.clock.store(want, got)
	}
	return nil
}

func sameDataVersion(w *walk, path, want, got string) error {
	if err := both(dataVersionForm, "not a data version")(w, path, want, got); err != nil {
		return err
	}
	return w.mapping("data version of "+w.request.Code.RequestName()).bind(want, got)
}
