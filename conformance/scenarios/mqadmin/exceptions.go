package mqadmin

import (
	"slices"
	"strings"
)

// An Exception is a set of sub-commands whose outputs cannot agree.
type Exception struct {
	// Reason is Markdown.
	Reason string
	// lines are run on both sides, and Goddard's output must hold prints, or else differ.
	prints string
	lines  []string
	// local are commands that ask no server, and are not run.
	local []string
}

// Commands returns the names of the sub-commands.
func (e Exception) Commands() []string {
	names := slices.Clone(e.local)
	for _, line := range e.lines {
		names = append(names, strings.Fields(line)[0])
	}
	return names
}

func unsupported(feature string, lines ...string) Exception {
	reason := "Goddard does not support " + feature + ", and says so when it refuses the request."
	return Exception{Reason: reason, prints: feature + ": not supported by Goddard", lines: lines}
}

// Exceptions lists every sub-command that is not compared.
func Exceptions() []Exception {
	return []Exception{
		unsupported("static topics", "updateStaticTopic -c DefaultCluster -t Static -qn 2"),
		{Reason: "The command needs a static topic, and Goddard has none.", lines: []string{"remappingStaticTopic -c DefaultCluster -t Static"}},
		unsupported("RocksDB storage",
			"checkRocksdbCqWriteProgress -c DefaultCluster -n $namesrv -t Orders", "rocksDBConfigToJson -t topics -n $namesrv -c DefaultCluster",
			"switchTimerEngine -b $broker -e R", "exportPopRecord -c DefaultCluster"),
		unsupported("cold-data control",
			"updateColdDataFlowCtrGroupConfig -b $broker -g Billing -v 100", "getColdDataFlowCtrInfo -b $broker",
			"removeColdDataFlowCtrGroupConfig -b $broker -g Billing", "setCommitLogReadAheadMode -b $broker -m 0"),
		unsupported("syncMasterFlushOffsetWhenStartup", "resetMasterFlushOffset -b $broker -o 0"),
		unsupported("broker containers", "addBroker -c $broker -b $dir/broker.conf", "removeBroker -c $broker -b DefaultCluster:broker-b:0"),
		unsupported("lite topics", "getBrokerLiteInfo -b $broker"),
		{
			Reason: "Goddard does not support lite topics. These commands hide its refusal, and print only `error`.", prints: "error",
			lines: []string{
				"getParentTopicInfo -p Orders", "getLiteTopicInfo -p Orders -l lite", "getLiteClientInfo -p Orders -g Billing -c client",
				"getLiteGroupInfo -p Orders -g Billing", "triggerLiteDispatch -p Orders -g Billing",
			},
		},
		{
			Reason: "These commands contact no server. They read RocksDB files and the files of compacted topics, which Goddard does not write.",
			local:  []string{"exportMetadataInRocksDB", "dumpCompactionLog"},
		},
	}
}

func (p *pair) exceptions(listed []string) {
	for _, e := range Exceptions() {
		for _, line := range e.lines {
			if !slices.Contains(listed, strings.Fields(line)[0]) {
				continue
			}
			java, ours := p.sides[0].run(line), p.sides[1].run(line)
			switch {
			case !strings.Contains(p.sides[1].last, e.prints):
				p.t.Errorf("mqadmin %s does not print %q on Goddard:\n%s", line, e.prints, p.sides[1].last)
			case e.prints == "" && slices.Equal(java, ours):
				p.t.Errorf("mqadmin %s agrees, and is no exception", line)
			}
		}
	}
}
