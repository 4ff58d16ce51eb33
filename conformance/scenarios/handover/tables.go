package handover

// The files of topics, groups and request modes, as Goddard has them while it runs.

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

// churned begins the names that the scenario changes. It makes a group's entry longer than a sector.
var churned = "churn" + strings.Repeat("-", 100)

// A fact is one number in one of the tables, such as a topic's queues.
type fact struct{ table, name string }

// tables is a store whose facts keep changing.
type tables struct {
	*handover
	random       *rand.Rand
	acknowledged map[fact]int32
}

func handOverTables(t *suite.T) {
	s := &tables{&handover{T: t, is5: suite.Versions{From: "5"}.Has(t.Version())}, rand.New(rand.NewPCG(1, 0)), map[fact]int32{}}
	t.AddNameServer(t.Goddard(), nil)
	s.broker = t.AddBroker(t.Goddard(), "broker-a", oracle.Settings{"mappedFileSizeCommitLog": "1048576", "maxHashSlotNum": "50", "maxIndexNum": "150"})
	s.connect()
	s.createTopic(plainTopic, 1, 1)
	s.churn(600)
	killed := t.Go(func() {
		time.Sleep(100 * time.Millisecond)
		s.broker.Kill(t)
	})
	var unanswered map[fact]int32
	for since := time.Now(); unanswered == nil; {
		require.Less(t, time.Since(since), suite.Patience, "the broker is still there")
		req, next := s.change()
		if reply, err := s.conn.Call(t.Context(), req); err != nil {
			unanswered = next
		} else {
			require.NoError(t, reply.Err())
			s.acknowledged = next
		}
	}
	<-killed
	s.startAndCheck(t.Java(), unanswered)
	s.broker.Kill(t)

	s.broker.Start(t, t.Goddard())
	s.connect()
	assert.Equal(t, s.acknowledged, s.facts(), "back on Goddard")
	s.churn(200)
	s.broker.Stop(t)
	s.startAndCheck(t.Java(), nil)
}

// startAndCheck takes the backups away, so that a server which cannot read a file finds nothing.
func (s *tables) startAndCheck(server oracle.Server, unanswered map[fact]int32) {
	for _, file := range []string{"topics.json", "subscriptionGroup.json", "messageRequestMode.json"} {
		require.NoError(s, os.RemoveAll(s.configPath(file+".bak")))
	}
	s.broker.Start(s.T, server)
	s.connect()
	found := s.facts()
	if unanswered != nil && maps.Equal(found, unanswered) {
		s.acknowledged = unanswered
	}
	require.NotEmpty(s, found)
	require.Equal(s, s.acknowledged, found, "on %s", server.Name())
}

func (s *tables) churn(changes int) {
	for range changes {
		req, next := s.change()
		s.ok(req)
		s.acknowledged = next
	}
}

// change returns a request, and the facts once it has been carried out.
func (s *tables) change() (*protocol.Frame, map[fact]int32) {
	next := maps.Clone(s.acknowledged)
	name, number := fmt.Sprint(churned, s.random.IntN(100)), 1+s.random.Int32N(20)
	kinds := 6
	if s.is5 {
		kinds = 8
	}
	switch s.random.IntN(kinds) {
	case 0, 1:
		next[fact{"topics", name}] = number
		return ask(protocol.UpdateAndCreateTopic, "topic", name, "defaultTopic", "TBW102", "readQueueNums", number, "writeQueueNums", number,
			"perm", 6, "topicFilterType", "SINGLE_TAG", "topicSysFlag", 0, "order", false), next
	case 2:
		delete(next, fact{"topics", name})
		return ask(protocol.DeleteTopicInBroker, "topic", name), next
	case 3, 4:
		group := body.NewGroupConfig(name)
		group.RetryMaxTimes, next[fact{"groups", name}] = number, number
		return withJSON(protocol.UpdateAndCreateSubscriptionGroup, &group), next
	case 5:
		if _, exists := next[fact{"groups", name}]; exists {
			delete(next, fact{"groups", name})
			delete(next, fact{"bans", name})
		}
		return ask(protocol.DeleteSubscriptionGroup, "groupName", name), next
	case 6:
		readable := number%3 == 0
		delete(next, fact{"bans", name})
		if !readable {
			next[fact{"bans", name}] = int32(body.PermRead)
		}
		return ask(protocol.UpdateAndGetGroupForbidden, "group", name, "topic", plainTopic, "readable", readable), next
	}
	next[fact{"modes", name}] = number
	if _, exists := next[fact{"groups", name}]; !exists { // the request creates it
		next[fact{"groups", name}] = body.NewGroupConfig(name).RetryMaxTimes
	}
	return withJSON(protocol.SetMessageRequestMode, &body.ModeSetting{Topic: plainTopic, Group: name, Mode: body.ModePop, Share: number}), next
}

// facts asks the broker for its tables.
func (s *tables) facts() map[fact]int32 {
	var topics body.TopicTable
	var groups body.GroupTable
	var modes body.ModeTable
	require.NoError(s, fastjson.Unmarshal(s.ok(ask(protocol.GetAllTopicConfig)).Body, &topics))
	require.NoError(s, fastjson.Unmarshal(s.ok(ask(protocol.GetAllSubscriptionGroupConfig)).Body, &groups))
	if s.is5 {
		require.NoError(s, fastjson.Unmarshal(s.ok(ask(protocol.GetAllMessageRequestMode)).Body, &modes))
	}
	found := map[fact]int32{}
	for name, topic := range topics.Topics {
		found[fact{"topics", name}] = topic.ReadQueues
	}
	for name, group := range groups.Groups {
		found[fact{"groups", name}] = group.RetryMaxTimes
	}
	for name, bans := range groups.Forbidden {
		found[fact{"bans", name}] = bans[plainTopic]
	}
	for name, setting := range modes.Modes[plainTopic] {
		found[fact{"modes", name}] = setting.Share
	}
	maps.DeleteFunc(found, func(f fact, _ int32) bool { return !strings.HasPrefix(f.name, churned) })
	return found
}
