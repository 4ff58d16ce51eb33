package raw

import (
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

func featureScenarios() []suite.Scenario {
	return []suite.Scenario{
		withShortTimers(slow("delay/levels", delayLevels)),
		withShortTimers(slow("retry/send-back", sendBacks)),
		withShortTimers(cases("retry/errors", sendBackErrors)),
		withShortTimers(cases("transaction/outcomes", outcomes)),
		withShortTimers(slow("transaction/errors", outcomeErrors)),
		withShortTimers(slow("transaction/checks", checks)),
		withShortTimers(cases("reply/push", pushedReplies)),
		withShortTimers(cases("reset/by-members", resetsByMembers)),
		from("5", cases("reset/by-pulls", resetsByPulls)),
		withShortTimers(cases("filter/sql", sqlFilters)),
	}
}

// withShortTimers moves a scenario to servers whose timers are short, and which have what
// is off by default. The last delay level is one that no scenario outlasts.
func withShortTimers(s suite.Scenario) suite.Scenario {
	s.Broker = oracle.Settings{
		"messageDelayLevel":  "1s 1s 1s 1s 1s 9h",
		"transactionTimeOut": "1000", "transactionCheckInterval": "500", "transactionCheckMax": "3", "transactionOpBatchInterval": "100",
		"enablePropertyFilter": "true", "useServerSideResetOffset": "false",
	}
	return s
}

// arrives waits for a queue's message at an offset, compares it and returns Java's.
func (c *conn) arrives(fields ...string) message.Record {
	r := pull("maxMsgNums=1").with(fields...)
	return c.record(c.soon(protocol.Success, r))
}

func (c *conn) record(f *protocol.Frame) message.Record {
	record, _, err := message.Decode(f.Body)
	if err != nil {
		c.t.Fatalf("%s has no record: %v", f.Name(), err)
	}
	return record
}

// asked waits until each server has sent a request, and returns the first with
// that code. Others, such as notices, are dropped.
func (c *conn) asked(code protocol.Code) (requests [2]*protocol.Frame) {
	for side, l := range c.links {
		for requests[side] == nil {
			heard := l.heard(c.t.Context(), suite.Patience/2, 1)
			if len(heard) == 0 {
				c.t.Fatalf("%s never sent %s", l.name, code.RequestName())
			}
			for _, f := range heard {
				if f.Code == code && requests[side] == nil {
					requests[side] = f
				}
			}
		}
	}
	return requests
}

// alike compares requests that the servers have sent.
func (c *conn) alike(requests [2]*protocol.Frame) {
	// No time may be later than the last exchange.
	c.gets(protocol.RequestCodeNotSupported, ask(unknownCode))
	code := requests[java].Code
	c.judge(label("the broker's "+code.RequestName()), code, requests, c.comparer.Requests(requests[java], requests[ours]))
}

func sqlFilters(s *session) {
	b := s.dialBroker()
	where := func(expression string) request { return pull("expressionType=SQL92").set("subscription", expression) }
	b.ok(createTopic("T~", 1))
	b.store(send().carrying("n=1 TAGS=red"), send().carrying("n=5 TAGS=blue"), send().carrying("n=x s=é"), send().carrying("n=7.5"))
	for _, expression := range []string{"n > 2", "n BETWEEN 1 AND 5 AND TAGS IN ('red', 'green')", "TAGS IS NULL", "s = 'é' OR n = 1", "NOT (n < 3)"} {
		b.ok(where(expression))
	}
	b.ok(where("n > 2").with("maxMsgNums=1"))
	b.gets(protocol.PullRetryImmediately, where("n > 100"))
	b.gets(protocol.PullNotFound, where("n > 2").with("queueOffset=4"))
	for _, expression := range []string{"n >", "n > 'text"} {
		b.gets(protocol.SubscriptionParseFailed, where(expression))
	}

	check := ask(protocol.CheckClientConfig).body(`{"clientId":"one","group":"G~","subscriptionData":` +
		`{"topic":"T~","subString":"n > 2","expressionType":"SQL92","subVersion":1}}`)
	b.ok(check)
	b.gets(protocol.SubscriptionParseFailed, check.edit("n > 2", "n >"))
	b.gets(protocol.SubscriptionParseFailed, check.edit("SQL92", "REGEX"))

	subscribes := func(group, expression string) request {
		return heartbeat("one", strings.NewReplacer(`"*"`, `"`+expression+`"`, `"TAG"`, `"SQL92"`).Replace(consumer(group, "T~:*:1")))
	}
	byHeartbeat := pull("sysFlag=0 -subscription expressionType=SQL92 subVersion=1")
	// Twice, since Java's periodic cleaning can drop a topic's first filter as it is added.
	b.ok(subscribes("G~", "n > 2"), subscribes("G~", "n > 2"), byHeartbeat, subscribes("Bad~", "n >"))
	b.gets(protocol.FilterDataNotExist, byHeartbeat.with("consumerGroup=Bad~"))
}
