package mqadmin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// A Rule hides a part of the output that cannot be the same on two servers.
type Rule struct {
	// Commands are those that it applies to, separated by spaces; none means all.
	Commands string
	// Hides says what, in Markdown.
	Hides string
	Java  suite.Versions

	// A mark stands for each match of a pattern, after its first group. What matches
	// a drop is on one side only, and leaves no mark.
	patterns, drops []string
}

var only4 = suite.Versions{Before: "5"}

const (
	dumps   = "queryMsgById queryMsgByUniqueKey queryMsgByOffset printMsg printMsgByQueue consumeMessage"
	decimal = `\d+\.\d+(?:E-?\d+)?`
)

// Rules lists all that is hidden.
func Rules() []Rule { return slices.Clone(rules) }

var rules = []Rule{{
	Hides:    "Stack traces, and the wording of a server's error. The exception's class and the response code are still compared.",
	patterns: []string{`^at .*|^\.\.\. \d+ more$|^For more information, please visit.*|^See http.*`, `(CODE: ?\d+) DESC:.*`},
}, {
	Hides:    "The values of times. Their format must still be the same.",
	patterns: []string{`\b20\d\d-\d\d-\d\d[ T#]\d\d:\d\d:\d\d(?:[,.:]\d{3})?`, `\b1\d{12}\b|\b20\d{12}(?:\d{3})?\b`, `\w{3} \w{3} \d\d \d\d:\d\d:\d\d \w+ 20\d\d`},
}, {
	Hides:    "The addresses and instance names of clients, and any message id that was not given to the command.",
	patterns: []string{`\b\d+\.\d+\.\d+\.\d+(?::\d+|@[\w#@-]+)`, `\b[0-9A-F]{32,56}\b`},
}, {
	Commands: dumps + " queryCq haStatus",
	Hides:    "Commit log offsets, and the time that a consumer took to consume a message.",
	patterns: []string{`(CommitLog Offset: |commitLogOffset=|physicOffset=|CommitLogMaxOffset |spentTimeMills=)\d+`},
}, {
	Commands: "consumerProgress consumerStatus statsAll clusterList exportMetrics sendMsgStatus checkMsgSendRT clusterRT",
	Hides:    "The values of rates, waiting times, disk usage and round-trip times. They must still be numbers.",
	patterns: []string{decimal, `(rt[:=] ?| true )\d+`, `\([\d,|]+ms[\d,|ms]*\)`, `(totalMemKBytes = |cpuNum = )\d+`},
}, {
	Commands: "consumerStatus",
	Hides:    "The identities of Java objects inside the consumer.",
	patterns: []string{`@[0-9a-f]+$`, `(Lambda).*`, `^(instanceName : ).*`},
}, {
	Commands: "producer",
	Hides:    "`CLIENT_INNER_PRODUCER`, which every client has, so it connects and disconnects with mqadmin itself.",
	drops:    []string{`.*\(CLIENT_INNER_PRODUCER\).*`},
}, {
	Commands: "getBrokerConfig getNamesrvConfig",
	Hides:    "Each server's own address, ports, directories and number of processors.",
	patterns: []string{`^(\w*(?:Port|clientCallbackExecutorThreads) = )\d+$`, `^(\w*(?:Path|Home|File|Identity)\w* =).*`, `^((?:bindAddress|brokerIP\d) = )[\d.]+$`},
}, {
	Commands: "brokerStatus",
	Hides:    "Measurements of time, disks and thread pools. The suite's `raw` scenarios compare their formats.",
	patterns: []string{`^(\w*(?:Tps|Latency|Time[MS]|DistributeTime|Capacity|Ratio|ThreadPool|runtime|remain|Behind|pageCache)\w*)\S* ?:.*`},
}, {
	Commands: dumps + " queryCq brokerStatus", Java: only4,
	Hides:    "The properties `TRACE_ON`, `MSG_REGION` and `WAIT`, which Goddard stores as 5.x does, and the record sizes that depend on them.",
	patterns: []string{`(storeSize=|physicSize=|commitLogMaxOffset : |putMessage\w*Size\w* : )[\d.]+`},
	drops:    []string{`(?:TRACE_ON|MSG_REGION|WAIT)=\w+, `},
}, {
	Commands: "clusterList brokerStatus", Java: only4,
	Hides:    "The broker's version, which Goddard reports as 5.5.0.",
	patterns: []string{`V\d_\d_\d`, `(brokerVersion : )\d+`},
}, {
	Commands: "topicList wipeWritePerm addWritePerm", Java: only4,
	Hides:    "The system topics that 5.x added or that it creates at startup, and the topic counts that depend on them.",
	patterns: []string{`(OK, )\d+`},
	drops:    []string{`.*\b(?:RMQ_SYS_\w*TRANS_\w*HALF_TOPIC|rmq_sys_).*`},
}, {
	Commands: "exportConfigs", Java: suite.Versions{From: "5"},
	Hides: "`filterServerNums`, which Goddard lists because the mqadmin of 4.x fails without it.",
	drops: []string{`.*/filterServerNums = 0$`},
}, {
	Commands: "getBrokerConfig",
	Hides:    "`cleanFileForciblyEnable`, for which Goddard has a safer default.",
	patterns: []string{`^(cleanFileForciblyEnable = )(?:true|unset)$`},
}, {
	Commands: "getBrokerConfig", Java: only4,
	Hides:    "`registerBrokerTimeoutMills` and `transactionCheckInterval`, whose defaults changed in 5.x.",
	patterns: []string{`^((?:registerBrokerTimeoutMills|transactionCheckInterval) = )\d+`},
}}

// unordered are the commands that print from a hash table.
var unordered = []string{"topicList", "statsAll", "brokerConsumeStats", "getBrokerConfig", "getNamesrvConfig", "consumerConnection", "producer"}

// keyed are the commands that list settings or figures, which each release has its own set of.
var keyed = []string{"getBrokerConfig", "getNamesrvConfig", "brokerStatus"}

var keyOfLine = regexp.MustCompile(`^\w+`)

// Method says, in Markdown, how outputs are compared.
func Method() string {
	code := func(names []string) string { return "`" + strings.Join(names, "`, `") + "`" }
	return "The two outputs must match line by line, and must show the result that the scenario expects.\n\n" +
		"- A run of spaces counts as one space.\n" +
		"- A file that a command writes counts as output. A JSON file is compared member by member.\n" +
		"- Server addresses, directories and the ids of the scenario's messages match their counterparts on the other side.\n" +
		"- Lines may come in any order in " + code(unordered) + ".\n" +
		"- In " + code(keyed) + ", only the keys that both servers list are compared.\n" +
		"- For the offset resets of 4.x's mqadmin, Goddard runs with `useServerSideResetOffset=false`. " +
		"Without that setting, mqadmin prints a shorter table for a group with no consumers online, the same table that it prints for a group that is online."
}

func normalise(command, version, text string) (lines []string) {
	var patterns, drops []*regexp.Regexp
	for _, rule := range rules {
		if rule.Java.Has(version) && (rule.Commands == "" || slices.Contains(strings.Fields(rule.Commands), command)) {
			for _, pattern := range rule.patterns {
				patterns = append(patterns, regexp.MustCompile(pattern))
			}
			for _, pattern := range rule.drops {
				drops = append(drops, regexp.MustCompile(pattern))
			}
		}
	}
	for line := range strings.Lines(text) {
		line = strings.Join(strings.Fields(line), " ")
		for _, pattern := range drops {
			line = pattern.ReplaceAllString(line, "")
		}
		for _, pattern := range patterns {
			line = pattern.ReplaceAllString(line, "${1}"+hidden)
		}
		if line != "" && line != hidden {
			lines = append(lines, line)
		}
	}
	if slices.Contains(unordered, command) {
		slices.Sort(lines)
	}
	return lines
}

const hidden = "*"

func commonKeys(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		key := keyOfLine.FindString(line)
		return !slices.ContainsFunc(others, func(other string) bool { return keyOfLine.FindString(other) == key })
	})
}

// flatten gives each value of a JSON object a line, and leaves other text alone.
func flatten(content []byte) string {
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(content))
	if decoder.UseNumber(); decoder.Decode(&object) != nil {
		return string(content)
	}
	var text strings.Builder
	var walk func(path string, value any)
	walk = func(path string, value any) {
		members, _ := value.(map[string]any)
		if len(members) == 0 {
			fmt.Fprintf(&text, "%s = %v\n", path, value)
		}
		for _, name := range slices.Sorted(maps.Keys(members)) {
			walk(path+"/"+name, members[name])
		}
	}
	walk("", object)
	return text.String()
}
