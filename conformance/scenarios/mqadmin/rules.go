package mqadmin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/conformance/suite"
)

// A Rule hides a part of the output that cannot be the same on two servers.
type Rule struct {
	// Commands are those that it applies to, separated by spaces; none means all.
	Commands string
	// Hides says what, in Markdown.
	Hides string
	Java  suite.Versions

	// Of each match of a pattern, all is hidden but its groups.
	patterns []string
}

var only4 = suite.Versions{Before: "5"}

const (
	dumps   = "queryMsgById queryMsgByUniqueKey queryMsgByOffset printMsg printMsgByQueue consumeMessage"
	decimal = `\d+\.\d+(?:E-?\d+)?`
)

// Rules lists all that is hidden.
func Rules() []Rule { return slices.Clone(rules) }

var rules = []Rule{{
	Hides:    "Stack frames, and the words of a server's error. The exception and the response code stay",
	patterns: []string{`^at .*|^\.\.\. \d+ more$|^For more information, please visit.*|^See http.*`, `(CODE: \d+) DESC: .*`},
}, {
	Hides:    "Times, which must have the same form",
	patterns: []string{`\b20\d\d-\d\d-\d\d[ T#]\d\d:\d\d:\d\d(?:[,.:]\d{3})?`, `\b1\d{12}\b`, `\w{3} \w{3} \d\d \d\d:\d\d:\d\d \w+ 20\d\d`},
}, {
	Hides:    "The addresses and instance names of clients, and the ids of messages that the scenario did not send itself",
	patterns: []string{`\b\d+\.\d+\.\d+\.\d+(?::\d+|@[\w#@]+)`, `\b[0-9A-F]{32,56}\b`},
}, {
	Commands: dumps + " queryCq",
	Hides:    "Offsets in the log",
	patterns: []string{`(CommitLog Offset: |commitLogOffset=|physicOffset=)\d+`},
}, {
	Commands: "consumerProgress statsAll clusterList exportMetrics sendMsgStatus checkMsgSendRT clusterRT",
	Hides:    "Rates, shares of the disk and round-trip times, which must be numbers",
	patterns: []string{decimal, `(rt[:=] ?)\d+`},
}}

// unordered are the commands that print from a hash table.
var unordered = []string{"topicList", "statsAll", "brokerConsumeStats", "getBrokerConfig", "getNamesrvConfig", "consumerConnection", "producer"}

// keyed are the commands that list settings, of which Goddard has fewer.
var keyed = []string{"getBrokerConfig", "getNamesrvConfig"}

// Method says, in Markdown, how outputs are compared.
func Method() string {
	code := func(names []string) string { return "`" + strings.Join(names, "`, `") + "`" }
	return "Outputs must agree line by line, with runs of spaces as one, and must show what the scenario expects. " +
		"A file that a command writes counts as output, JSON member by member. " +
		"Each side's server addresses, folders and the ids of the scenario's messages stand for the other's. " +
		"The order of lines is free in " + code(unordered) + ". Only the keys that both servers list are compared in " + code(keyed) + "."
}

func normalise(command, version, text string) (lines []string) {
	var patterns []*regexp.Regexp
	for _, rule := range rules {
		if rule.Java.Has(version) && (rule.Commands == "" || slices.Contains(strings.Fields(rule.Commands), command)) {
			for _, pattern := range rule.patterns {
				patterns = append(patterns, regexp.MustCompile(pattern))
			}
		}
	}
	for line := range strings.Lines(text) {
		line = strings.Join(strings.Fields(line), " ")
		for _, pattern := range patterns {
			line = pattern.ReplaceAllString(line, "${1}"+hidden+"${2}")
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
		key, _, isSetting := strings.Cut(line, " =")
		return isSetting && !slices.ContainsFunc(others, func(other string) bool { return strings.HasPrefix(other, key+" =") })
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
