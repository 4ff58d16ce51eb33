package diagnose_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
	"github.com/goddard-mq/goddard/protocol"
)

func (s *stage) list(ids string) {
	s.a.Call(about(protocol.GetConsumerListByGroup), synth.Reply(0, `{"consumerIdList":[`+ids+`]}`))
}

func TestMembers(t *testing.T) {
	beats := func(conns ...*synth.Conn) {
		for _, conn := range conns {
			conn.Call(beat("same", "*"), ok())
		}
	}
	tell(t, map[string]story{
		"different tags": {func(s *stage) { s.a.Call(beat("a", "x"), ok()); s.b.Call(beat("b", "y"), ok()) },
			gives("Members of group g have different subscriptions…a asks for orders:x, and b for orders:y")},
		"the same tags in another order": {func(s *stage) { s.a.Call(beat("a", "x||y"), ok()); s.b.Call(beat("b", "y || x"), ok()) }, nil},
		"new tags after the old member left": {func(s *stage) {
			s.a.Call(beat("a", "x"), ok())
			s.a.Close(synth.Client)
			s.b.Call(beat("b", "y"), ok())
		}, nil},
		"one id twice":                  {func(s *stage) { beats(s.a, s.b, s.a) }, gives("Two clients have the id same")},
		"one id twice in a list":        {func(s *stage) { s.list(`"same","x","same"`) }, gives("Two clients have the id same")},
		"a client that reconnects":      {func(s *stage) { beats(s.a, s.a, s.b, s.b) }, nil},
		"its dead connection in a list": {func(s *stage) { beats(s.b); s.b.Close(synth.Client); beats(s.a); s.list(`"same","same"`) }, nil},
		"a member that keeps crashing": {func(s *stage) {
			for pid := range 5 {
				s.every(5*time.Second, 1, func() { s.list(`"steady"`) })
				s.every(5*time.Second, 1, func() { s.list(fmt.Sprintf(`"steady","app@%d"`, pid)) })
			}
		}, gives("The rebalance of group g never settles…4 times…first was app@0, and the last app@3")},
		"a rolling restart": {func(s *stage) {
			for done := range 10 {
				ids := `"steady"`
				for i := range 9 {
					ids += fmt.Sprintf(`,"%d-%t"`, i, i < done)
				}
				s.every(5*time.Second, 1, func() { s.list(ids) })
			}
		}, nil},
		"a short job every five minutes": {func(s *stage) {
			s.every(5*time.Minute, 9, func() { s.list(`"steady"`); s.list(`"steady","job"`); s.list(`"steady"`) })
		}, nil},
	})
}

func TestHangs(t *testing.T) {
	commits := func(s *stage, offset, seconds int) { s.every(5*time.Second, seconds/5, func() { commit(s.a, offset) }) }
	join := func(s *stage) { s.a.Call(beat("app", "*"), ok()) }
	tell(t, map[string]story{
		"on a message": {func(s *stage) { join(s); pull(s.a, 5, 9); commits(s, 7, 40) },
			gives("group g hangs on a message in queue 0 of topic orders…app at 10.0.0.2…order-7 at offset 7 in #4…40.0s later")},
		"before the client gives its id": {func(s *stage) { pull(s.a, 5, 9); commits(s, 7, 25); join(s) }, gives("app at 10.0.0.2…order-7")},
		"for a while":                    {func(s *stage) { pull(s.a, 5, 9); commits(s, 7, 40); commit(s.a, 9) }, gives("order-7…It moved on in #19")},
		"on its first message, with nothing to commit": {func(s *stage) {
			join(s)
			pull(s.a, 5, 6)
			s.every(15*time.Second, 2, func() { pull(s.a, 6, 6) })
		}, gives("order-5 at offset 5")},
		"in several queues": {func(s *stage) {
			for _, queue := range []string{"1", "2"} {
				s.a.Call(about(protocol.PullMessage, "queueId", queue), synth.Reply(0, stored(0, 0, ""), "nextBeginOffset", "1"))
			}
			s.every(15*time.Second, 3, func() {
				for _, queue := range []string{"1", "2"} {
					s.a.Call(about(protocol.UpdateConsumerOffset, "queueId", queue, "commitOffset", "0"), ok())
				}
			})
		}, gives("in queue 1…also hangs in 1 other queue")},
		"since before the capture": {func(s *stage) { pull(s.a, 90, 95); commits(s, 7, 40) }, gives("commits offset 7 for 35.0s…pulled up to offset 95")},
		"for so long that it no longer pulls": {func(s *stage) {
			join(s)
			s.every(15*time.Second, 5, func() {
				s.a.Call(about(protocol.PullMessage, "queueId", "1"), synth.Reply(protocol.PullNotFound, "", "nextBeginOffset", "0"))
				commit(s.a, 7)
			})
		}, gives("commits offset 7…stopped pulling this queue")},

		"an idle queue": {func(s *stage) {
			join(s)
			pull(s.a, 5, 9)
			s.every(15*time.Second, 9, func() { commit(s.a, 9); pull(s.a, 9, 9) })
		}, nil},
		"a message after a long idle time": {func(s *stage) {
			pull(s.a, 5, 9)
			commits(s, 9, 60)
			pull(s.a, 9, 10)
			commits(s, 9, 5)
			commit(s.a, 10)
		}, nil},
		"a backlog that moves": {func(s *stage) {
			pull(s.a, 0, 30)
			for offset := range 30 {
				commits(s, offset, 15)
			}
		}, nil},
		"a filter that passes messages over": {func(s *stage) {
			s.a.Call(about(protocol.PullMessage, "queueOffset", "5"), synth.Reply(0, stored(5, 0, ""), "nextBeginOffset", "90"))
			commits(s, 6, 25)
			commit(s.a, 90)
		}, nil},
		"a pull consumer": {func(s *stage) { pull(s.a, 5, 9); commits(s, 7, 40); s.a.Call(beatAs("app", pulling, "*"), ok()) }, nil},
		"a broadcasting consumer": {func(s *stage) {
			s.a.Call(beatAs("app", pushing+`,"messageModel":"BROADCASTING"`, "*"), ok())
			pull(s.a, 5, 6)
			s.every(15*time.Second, 9, func() { pull(s.a, 6, 6) })
		}, nil},
	})
}

func TestOffsetsThatJump(t *testing.T) {
	moved := func(s *stage, from, remark string) {
		reply := synth.Reply(protocol.PullOffsetMoved, "", "nextBeginOffset", "50", "minOffset", "50", "maxOffset", "60")
		reply.Remark = []byte(remark)
		s.a.Call(about(protocol.PullMessage, "queueOffset", from), reply)
	}
	resume := func(conn *synth.Conn, offset string) {
		conn.Call(about(protocol.QueryConsumerOffset), ok("offset", offset))
	}
	reset := func(s *stage) {
		s.b.Call(synth.Request(protocol.InvokeBrokerToResetOffset, "", "group", "g", "topic", "orders"), ok())
	}
	tell(t, map[string]story{
		"a commit past the deliveries": {func(s *stage) { pull(s.a, 0, 5); commit(s.b, 20) },
			gives("Group g skipped messages of topic orders…up to offset 5 (#2), and 10.0.0.3 then went on from offset 20 (#3)…15 offsets")},
		"a pull past them":             {func(s *stage) { s.a.Call(beat("a", "*"), ok()); pull(s.a, 0, 5); pull(s.a, 9, 10); commit(s.a, 10) }, gives("skipped…4 offsets")},
		"a pull consumer's own choice": {func(s *stage) { s.a.Call(beatAs("a", pulling, "*"), ok()); pull(s.a, 0, 5); commit(s.a, 20) }, nil},
		"a reset":                      {func(s *stage) { pull(s.a, 0, 5); reset(s); commit(s.a, 20) }, nil},
		"another host read on":         {func(s *stage) { pull(s.a, 0, 5); resume(s.a, "20"); commit(s.a, 20) }, nil},
		"a delivery that the capture lost": {func(s *stage) {
			pull(s.a, 0, 5)
			request := s.a.Ask(about(protocol.PullMessage, "queueOffset", "5"))
			s.a.Answer(request, ok("nextBeginOffset", "20"))
			s.Packets = s.Packets[:len(s.Packets)-1]
			commit(s.a, 20)
		}, nil},
		"deleted unread":              {func(s *stage) { moved(s, "7", ""); commit(s.a, 50) }, gives("that were deleted unread…43 offsets")},
		"all deleted unread":          {func(s *stage) { resume(s.a, "0"); moved(s, "0", "") }, gives("that were deleted unread…50 offsets")},
		"a new group on an old queue": {func(s *stage) { moved(s, "0", "") }, nil},
		"a reset by the broker":       {func(s *stage) { pull(s.a, 0, 7); moved(s, "7", "OFFSET_RESET"); commit(s.a, 50) }, nil},
		"a queue that got shorter":    {func(s *stage) { resume(s.a, "70"); moved(s, "70", "") }, gives("past the end of a queue…ends at 60")},
		"offsets that go back":        {func(s *stage) { commit(s.a, 9); s.Wait(5 * time.Second); resume(s.b, "4") }, gives("went back…committed offset 9…resume at 4")},
		"a commit into a broken connection": {func(s *stage) {
			request := about(protocol.UpdateConsumerOffset, "commitOffset", "9")
			request.Flag = protocol.FlagOneWay
			s.a.Ask(request)
			s.Wait(5 * time.Second)
			resume(s.b, "4")
		}, nil},
		"a commit on its way": {func(s *stage) { commit(s.a, 9); resume(s.b, "4") }, nil},
		"reset to go back":    {func(s *stage) { commit(s.a, 9); s.Wait(time.Hour); reset(s); resume(s.b, "4") }, nil},
	})
}

func TestRetries(t *testing.T) {
	fail := func(s *stage, retries int32, reply *protocol.Frame, fields ...string) {
		s.a.Call(about(protocol.PullMessage, "queueOffset", "7"), synth.Reply(0, stored(7, retries, ""), "nextBeginOffset", "8"))
		s.a.Call(synth.Request(protocol.ConsumerSendMsgBack, "", append([]string{"group", "g", "offset", "7", "originTopic", "orders"}, fields...)...), reply)
	}
	tell(t, map[string]story{
		"a first retry":      {func(s *stage) { fail(s, 0, ok(), "maxReconsumeTimes", "16") }, nil},
		"many retries":       {func(s *stage) { fail(s, 5, ok(), "maxReconsumeTimes", "16") }, gives("keep failing…order-7 of topic orders after 6 failures")},
		"the last":           {func(s *stage) { fail(s, 15, ok()); fail(s, 16, ok()) }, gives("became dead letters…order-7 of topic orders after 17 failures")},
		"no retries allowed": {func(s *stage) { fail(s, 0, ok(), "maxReconsumeTimes", "0") }, gives("dead letters…order-7…after 1 failure")},
		"given up at once":   {func(s *stage) { fail(s, 0, ok(), "delayLevel", "-1") }, gives("dead letters…order-7")},
		"not taken back":     {func(s *stage) { fail(s, 16, refusal(protocol.SystemError, "")) }, nil},
		"popped again and again": {func(s *stage) { s.a.Call(about(protocol.PopMessage), synth.Reply(0, stored(7, 4, ""))) },
			gives("group g keep failing…order-7 of topic orders after 4 failures")},
		"popped a second time": {func(s *stage) { s.a.Call(about(protocol.PopMessage), synth.Reply(0, stored(7, 1, ""))) }, nil},
		"sent by the consumer itself": {func(s *stage) {
			s.a.Call(synth.Request(protocol.SendMessageV2, "x", "b", "%RETRY%g", "i", "KEYS\x01k\x02RETRY_TOPIC\x01orders", "j", "3", "l", "2"), ok())
		}, gives("group g failed until…k of topic orders after 3 failures")},
	})
}

func TestTransactions(t *testing.T) {
	const unknown, committed, rolledBack, silence = "0", "8", "12", ""
	end := func(s *stage, id int64, answer, checked string) {
		s.a.Call(synth.Request(protocol.EndTransaction, "", "producerGroup", "shop", "msgId", fmt.Sprint("ID", id),
			"commitOrRollback", answer, "fromTransactionCheck", checked), ok())
	}
	checkWith := func(s *stage, id int64, properties string, answers ...string) {
		for _, answer := range answers {
			request := synth.Request(protocol.CheckTransactionState, stored(id, 0, "PGROUP\x01shop\x02"+properties), "msgId", fmt.Sprint("ID", id))
			request.Flag = protocol.FlagOneWay
			s.a.Write(synth.Server, request.AppendTo(nil))
			if answer != silence {
				end(s, id, answer, "true")
			}
			s.Wait(30 * time.Second)
		}
	}
	check := func(s *stage, id int64, answers ...string) { checkWith(s, id, "", answers...) }
	tell(t, map[string]story{
		"always unknown": {func(s *stage) { check(s, 1, unknown, unknown); check(s, 2, unknown) },
			gives(`Producer group shop leaves its transactions open…3 checks with "unknown"…2 open transactions: order-1 (id ID1) and order-2 (id ID2)`)},
		"several, checked once each":  {func(s *stage) { check(s, 1, unknown); check(s, 2, unknown); check(s, 3, unknown) }, gives("3 open transactions")},
		"checked before the capture":  {func(s *stage) { checkWith(s, 1, "TRANSACTION_CHECK_TIMES\x019", unknown) }, gives("1 open transaction")},
		"never answered":              {func(s *stage) { check(s, 1, silence, silence); s.route(master, open) }, gives("did not answer 2 checks")},
		"a long local transaction":    {func(s *stage) { check(s, 1, unknown, unknown, committed); check(s, 2, unknown) }, nil},
		"a check as the capture ends": {func(s *stage) { check(s, 1, unknown, silence) }, nil},
		"two outcomes":                {func(s *stage) { check(s, 1, rolledBack); end(s, 1, committed, "false") }, gives("both committed and rolled back…ID1 was rolled back in #2")},
		"one outcome twice":           {func(s *stage) { check(s, 1, committed); end(s, 1, committed, "false") }, nil},
	})
}
