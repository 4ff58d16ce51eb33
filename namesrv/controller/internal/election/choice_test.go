package election

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/header"
)

// A story is a controller that lives through steps, which semicolons part:
//
//	2 1@500 WORD...   a heartbeat of broker 2 with epoch 1 and 500 bytes, all confirmed
//	down 2            its connection closes
//	wait 11           seconds pass, in which the live brokers repeat their heartbeats
//	elect 2           an operator names a master
//	clean 2           an operator removes a broker
//
// The words are restarted, unfit, declined=EPOCH, confirmed=OFFSET, leads=1,2, roster=1,2 and at=HOST.
// After each step the controller does what it would do unasked, or when a broker asks.
type story struct {
	t       *testing.T
	g       *Group
	live    Liveness
	now     time.Time
	last    map[string]*header.BrokerHeartbeat // by connection
	refusal error
}

func (s *story) number(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	require.NoError(s.t, err)
	return n
}

func (s *story) step(words []string) {
	switch view := s.live.At(s.now); words[0] {
	case "down":
		s.live.Close("h:"+words[1], s.now)
		delete(s.last, "h:"+words[1])
	case "wait":
		s.now = s.now.Add(time.Duration(s.number(words[1])) * time.Second / 2)
		s.repeat()
		s.now = s.now.Add(time.Duration(s.number(words[1])) * time.Second / 2)
		s.repeat()
	case "elect":
		s.g, s.refusal = Elect(s.g, &header.ElectMaster{BrokerID: s.number(words[1]), Designate: true}, view, false)
	case "clean":
		s.g, s.refusal = Clean(s.g, &header.CleanBrokerData{BrokerIDs: words[1]}, view)
	default:
		s.beat(words)
	}
	s.g = Learn(s.g, "a", s.live.At(s.now))
	if s.g != nil {
		s.g, _ = Elect(s.g, &header.ElectMaster{BrokerID: header.AnyBroker}, s.live.At(s.now), false)
		require.NoError(s.t, s.g.Check())
	}
}

func (s *story) repeat() {
	for conn, h := range s.last {
		_ = s.live.Beat(h, s.g, conn, s.now) // it was judged when it first came
	}
}

func (s *story) beat(words []string) {
	epoch, end, _ := strings.Cut(words[1], "@")
	h := beat(s.number(words[0]))
	h.BrokerAddr = "h:" + words[0]
	h.Epoch, h.MaxOffset = header.Some(int32(s.number(epoch))), header.Some(s.number(end))
	h.ConfirmOffset = h.MaxOffset
	for _, word := range words[2:] {
		switch name, value, _ := strings.Cut(word, "="); name {
		case "restarted":
			h.Restarted = header.Some(true)
		case "unfit":
			h.Unfit = header.Some(true)
		case "declined":
			h.DeclinedEpoch = header.Some(int32(s.number(value)))
		case "confirmed":
			h.ConfirmOffset = header.Some(s.number(value))
		case "leads":
			h.InSync, h.TermEpoch, h.SetEpoch = strings.ReplaceAll(value, ",", ";"), h.Epoch, header.Some(int32(7))
		case "roster":
			h.Roster = strings.ReplaceAll(value, ",", ";")
		case "at":
			h.BrokerAddr = "h:" + value
		default:
			s.t.Fatal(word)
		}
	}
	s.last[h.BrokerAddr] = h
	s.refusal = s.live.Beat(h, s.g, h.BrokerAddr, s.now)
}

type ending struct {
	steps   string
	master  int64
	refusal string // of the last step
}

func tellStories(t *testing.T, start func() *Group, prologue string, endings map[string]ending) {
	for name, e := range endings {
		t.Run(name, func(t *testing.T) {
			s := &story{t: t, g: start(), now: time.Unix(1e9, 0), last: map[string]*header.BrokerHeartbeat{}}
			s.live.RestartTimeouts(s.now.Add(-time.Second))
			for step := range strings.SplitSeq(prologue+e.steps, ";") {
				s.step(strings.Fields(step))
			}
			assert.Equal(t, e.master, s.g.Master, "%+v", s.g)
			if e.refusal == "" {
				assert.NoError(t, s.refusal)
			} else {
				assert.ErrorContains(t, s.refusal, e.refusal)
			}
		})
	}
}

func TestWhoLeadsAfterALossOfLog(t *testing.T) {
	const allDown = "down 2; down 3; down 1; "
	tellStories(t, trio, "1 1@0; 2 1@0; 3 1@0; 2 1@400; 3 1@300; 1 1@900; ", map[string]ending{
		"a slave whose heartbeat lags":         {steps: "down 1", master: 2},
		"a short master":                       {steps: allDown + "1 1@899 restarted; wait 18"},
		"a short master of Java's":             {steps: allDown + "1 1@899; wait 18"},
		"a long log from an earlier epoch":     {steps: "elect 2; 2 2@950; down 1; down 3; down 2; 2 1@990 restarted; wait 18"},
		"a whole master, at first":             {steps: allDown + "1 1@900 restarted; wait 8"},
		"a whole master, in the end":           {steps: allDown + "1 1@900 restarted; wait 12", master: 1},
		"the longest of those that restart":    {steps: allDown + "1 1@900 restarted confirmed=0; 2 1@950 restarted confirmed=0; 3 1@920 restarted confirmed=0", master: 2},
		"a short slave beside a whole one":     {steps: "down 2; 2 1@500 restarted; down 1", master: 3},
		"a short slave that has caught up":     {steps: "down 2; 2 1@100; 2 1@900; 1 1@990; down 1", master: 2},
		"all short, with one still down":       {steps: allDown + "1 1@100 restarted; 2 1@200 restarted; wait 18"},
		"all short":                            {steps: allDown + "1 1@100 restarted; 2 1@200 restarted; 3 1@150 restarted", master: 2},
		"the missing ones are given up":        {steps: allDown + "1 1@100 restarted; clean 2; clean 3; 1 2@100; wait 18", master: 1},
		"an operator names a short one":        {steps: allDown + "1 1@100 restarted; elect 1", refusal: "came back with less"},
		"a second broker with the master's id": {steps: "1 1@5 at=x", master: 1, refusal: "has id 1 too"},
	})
	alone := func() *Group {
		g := trio()
		g.InSync = []int64{1}
		return g
	}
	tellStories(t, alone, "1 1@900; ", map[string]ending{
		"an outsider, while the set is down":     {steps: "2 1@900; down 1; wait 18"},
		"an outsider that holds the mark":        {steps: "down 1; 1 1@5 restarted; 2 1@900 restarted; wait 12", master: 2},
		"an outsider that does not":              {steps: "down 1; 1 1@5 restarted; 2 1@800 restarted; wait 18"},
		"the fullest of all":                     {steps: "down 1; 1 1@5 restarted; 2 1@800 restarted; 3 1@850 restarted", master: 3},
		"a master that came back short unmissed": {steps: "2 1@900; 3 1@900; down 1; 1 1@5", master: 2},
	})
}

func TestWhoLeadsWithFailingDisks(t *testing.T) {
	tellStories(t, trio, "1 1@9; 2 1@9; 3 1@9; ", map[string]ending{
		"an unfit master":                   {steps: "2 1@9 unfit; 1 1@9 unfit", master: 3},
		"with no fit successor":             {steps: "2 1@9 unfit; 3 1@9 unfit; 1 1@9 unfit; wait 18", master: 1},
		"an operator names an unfit one":    {steps: "2 1@9 unfit; elect 2", master: 1, refusal: "cannot write"},
		"only unfit ones, and one is down":  {steps: "2 1@9 unfit; 3 1@9 unfit; down 1"},
		"only unfit ones":                   {steps: "2 1@9 unfit; 3 1@9 unfit; down 1; 1 1@9 unfit restarted", master: 1},
		"the winner declines":               {steps: "down 1; 2 1@9 unfit declined=2", master: 3},
		"the winner is unfit and has begun": {steps: "down 1; 2 2@9 unfit", master: 2},
		"all decline":                       {steps: "elect 2; 2 1@9 unfit declined=2; 1 1@9 unfit declined=3; 3 1@9 unfit declined=4"},
	})
}

func TestWhatAnEmptyQuorumLearns(t *testing.T) {
	tellStories(t, func() *Group { return nil }, "", map[string]ending{
		"a serving master and its set":       {steps: "1 3@90; 2 3@90 leads=1,2", master: 2},
		"a serving master without its set":   {steps: "2 3@90 leads=1,2; wait 18"},
		"a master that has been replaced":    {steps: "1 4@80; down 1; 3 3@80; 2 3@90 leads=2,3"},
		"a master with less than another":    {steps: "2 1@90 confirmed=0; 1 1@10 leads=1"},
		"brokers that do not say who leads":  {steps: "1 3@90; 2 3@90; wait 18"},
		"rosters that have all answered":     {steps: "1 3@50 roster=1,2; 2 3@90 roster=2", master: 2},
		"rosters that lead further":          {steps: "1 3@50 roster=1,2; 2 3@90 roster=2,3; wait 18"},
		"a roster that was lost":             {steps: "1 3@50 roster=1,2; 2 -1@0; wait 18"},
		"equal logs":                         {steps: "1 3@90 roster=1,2; 2 3@90 roster=2", master: 2},
		"an operator names the longest":      {steps: "1 3@90; 2 3@50; elect 1", master: 1},
		"an operator names a shorter":        {steps: "1 3@90; 2 3@50; elect 2", refusal: "broker 1 of group \"a\" has a longer log"},
		"a late broker leaves the master be": {steps: "1 3@90; elect 1; 7 4@95", master: 1},
	})
	tellStories(t, trio, "1 1@9; ", map[string]ending{
		"a later epoch":            {steps: "2 5@90"},
		"an id that was not given": {steps: "4 1@9"},
		"an id that was removed":   {steps: "clean 3; 3 1@9", master: 1},
	})
}

func FuzzParseSet(f *testing.F) {
	f.Add("2;1;2")
	f.Add(strings.Repeat("1;", MaxMembers) + "x")
	f.Fuzz(func(t *testing.T, list string) {
		ids := parseSet(list)
		require.LessOrEqual(t, len(ids), MaxMembers)
		require.True(t, slices.IsSorted(ids))
		require.Equal(t, ids, parseSet(strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ";")))
	})
}
