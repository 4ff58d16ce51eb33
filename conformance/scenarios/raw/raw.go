// Package raw sends the same frames to Java and to Goddard, and has package
// compare judge the replies. A case is a request and the code that Goddard
// must give, which keeps a mistyped case from comparing two wrong errors:
//
//	b.ok(createTopic("T~", 4))
//	b.gets(protocol.TopicNotExist, pull("topic=Missing~"))
//
// In a request "~" stands for a suffix that no other session has.
package raw

import (
	"slices"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
)

const group = "raw"

// Scenarios returns every raw-frame scenario.
func Scenarios() []suite.Scenario {
	all := slices.Concat(
		accessScenarios(), controllerScenarios(),
		frameScenarios(), nameServerScenarios(), registrationScenarios(),
		sendScenarios(), pullScenarios(), offsetScenarios(), clientScenarios(), adminScenarios(), operatorScenarios(),
		runtimeStatsScenarios(),
		randomScenarios(), freshScenarios(), featureScenarios(), timerScenarios(), popScenarios(),
	)
	for i := range all {
		all[i].Default = suite.EveryJava // The compatibility checks need them all.
	}
	return all
}

// cases makes a scenario that runs once with each header codec. It has its
// servers to itself, since replies show a server's whole index and tables.
func cases(name string, run func(*session)) suite.Scenario {
	return scenario(name, func(t *suite.T) {
		for _, codec := range []protocol.Codec{protocol.JSON, protocol.Binary} {
			newSession(t, shared(t), codec).play(run)
		}
	})
}

// slow makes a scenario that waits for a server's timer, and so runs only once.
func slow(name string, run func(*session)) suite.Scenario {
	return scenario(name, func(t *suite.T) { newSession(t, shared(t), protocol.JSON).play(run) })
}

func scenario(name string, run func(*suite.T)) suite.Scenario {
	return suite.Scenario{Name: group + "/" + name, On: suite.SideBySide, Pool: group, Alone: true, Run: func(t *suite.T) {
		// On a busy machine Java's broker may time out and hang up on its name server.
		newSession(t, shared(t), protocol.JSON).try(func(s *session) { s.dialNameServer().until(clusterInfo(), s.mentions(`"broker-a"`)) })
		run(t)
	}}
}

// from limits a scenario to Java's releases from a version on.
func from(version string, s suite.Scenario) suite.Scenario {
	s.Java.From = version
	return s
}

// strict moves a scenario to servers that have the other value of each switch.
func strict(s suite.Scenario) suite.Scenario {
	s.Broker = oracle.Settings{
		"autoCreateTopicEnable": "false", "autoCreateSubscriptionGroup": "false",
		"maxMessageSize": "65536", "longPollingEnable": "false", "shortPollingTimeMills": "100",
		"traceOn": "false", "regionId": "East", "flushDiskType": "SYNC_FLUSH",
	}
	s.NameServer = oracle.Settings{"orderMessageEnable": "true", "supportActingMaster": "true", "scanNotActiveBrokerInterval": "200"}
	return s
}
