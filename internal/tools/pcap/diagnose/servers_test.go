package diagnose_test

import (
	"testing"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/ha"
)

func (s *stage) work() {
	s.route(master, open)
	s.a.Call(send("orders"), ok())
	s.b.Ask(poll())
}

func (s *stage) die() {
	s.a.Close(synth.Server)
	s.b.Segment(synth.Server, synth.RST, nil)
}

func (s *stage) comeBack() { s.dial(broker).Call(send("orders"), ok()) }

func (s *stage) unregister() {
	s.dial(namesrv).Call(synth.Request(protocol.UnregisterBroker, "", "brokerName", "broker-a", "brokerAddr", broker), ok())
}

func TestOutages(t *testing.T) {
	tell(t, map[string]story{
		"killed, and started again": {func(s *stage) { s.work(); s.die(); s.refuse(broker, 8); s.comeBack() },
			gives("Broker broker-a at 10.0.0.1:10911 was down for 8.02s…ended 2 connections…1 PULL_MESSAGE…8 attempts")},
		"killed for good, which takes its routes away": {func(s *stage) {
			s.work()
			s.die()
			s.refuse(broker, 5)
			s.lookup.Call(query("orders"), refusal(protocol.TopicNotExist, ""))
			s.route(`1:"10.0.0.5:10911"`, open)
		}, gives("was down for at least 5.01s…did not answer again")},
		"back before anyone dials": {func(s *stage) { s.work(); s.die(); s.Wait(3 * time.Second); s.comeBack() }, gives("was down for up to 3.00s")},
		"dialled seldom": {func(s *stage) { s.work(); s.die(); s.refuse(broker, 1); s.Wait(30 * time.Second); s.comeBack() },
			gives("was down for between 1.00s and 31.0s")},
		"twice": {func(s *stage) {
			for range 2 {
				s.work()
				s.die()
				s.refuse(broker, 2)
				s.a, s.b = s.dial(broker), s.dial(broker)
			}
		}, gives("was down for 2.0", "was down for at least 2.0")},
		"a host that loses power": {func(s *stage) {
			s.work()
			s.a.Ask(send("orders"))
			s.Wait(4 * time.Second)
			s.a.Close(synth.Client)
			s.every(4*time.Second, 3, func() { s.Join(s.port(), broker).Segment(synth.Client, synth.SYN, nil) })
			s.Wait(4 * time.Second)
			s.comeBack()
			s.Wait(time.Minute)
			s.b.Segment(synth.Server, synth.RST, nil)
		}, gives("was down for 20.0s…1 SEND_MESSAGE_V2 and 1 PULL_MESSAGE…got no answer")},
		"both its ports": {func(s *stage) {
			s.work()
			vip := s.dial("10.0.0.1:10909")
			vip.Call(send("orders"), ok())
			s.die()
			vip.Close(synth.Server)
			s.refuse(broker, 2)
			s.refuse("10.0.0.1:10909", 2)
		}, gives("ended 3 connections…4 attempts")},
		"a name server":              {func(s *stage) { s.work(); s.lookup.Close(synth.Server); s.refuse(namesrv, 2) }, gives("The name server at 10.0.0.1:9876 was down")},
		"down as the capture begins": {func(s *stage) { s.refuse(broker, 9); s.comeBack() }, gives("was down for at least 8.0")},
		"starting with its clients":  {func(s *stage) { s.refuse(broker, 2); s.comeBack() }, nil},

		"a clean restart": {func(s *stage) {
			s.work()
			s.unregister()
			s.die()
			s.lookup.Call(query("orders"), refusal(protocol.TopicNotExist, ""))
			s.refuse(broker, 20)
			s.comeBack()
		}, nil},
		"a clean stop that unregisters last": {func(s *stage) { s.work(); s.die(); s.refuse(broker, 3); s.unregister(); s.refuse(broker, 3) }, nil},
		"a clean stop that only clients see": {func(s *stage) {
			s.work()
			s.every(0, 5, func() { s.a.Call(poll(), refusal(protocol.ServiceNotAvailable, "the broker is stopping")) })
			s.die()
			s.refuse(broker, 3)
		}, nil},
		"a clean stop of both servers": {func(s *stage) {
			s.work()
			s.unregister()
			s.die()
			s.lookup.Close(synth.Server)
			s.refuse(namesrv, 2)
			s.refuse(broker, 2)
		}, nil},
		"a crash of both": {func(s *stage) {
			s.work()
			s.die()
			s.lookup.Close(synth.Server)
			s.refuse(namesrv, 2)
			s.refuse(broker, 2)
		},
			gives("Broker broker-a", "The name server")},
		"a clean stop that lasts": {func(s *stage) { s.work(); s.unregister(); s.die(); s.refuse(broker, 150) }, gives("was stopped for at least 150s…in a clean stop")},
		"a crash after a clean restart": {func(s *stage) {
			s.work()
			s.unregister()
			s.die()
			s.refuse(broker, 2)
			s.a, s.b = s.dial(broker), s.dial(broker)
			s.work()
			s.die()
			s.refuse(broker, 4)
		}, gives("was down for at least 4.0")},
		"clients that leave": {func(s *stage) {
			s.work()
			s.a.Close(synth.Client)
			s.b.Close(synth.Client)
			s.Wait(time.Minute)
			s.route(master, open)
		}, nil},
		"an idle connection closed": {func(s *stage) { s.work(); s.a.Close(synth.Server); s.Wait(5 * time.Second); s.comeBack() }, nil},
	})
}

func TestUnreachableAddresses(t *testing.T) {
	const hidden = "172.17.0.2:20911"
	tell(t, map[string]story{
		"in a route": {func(s *stage) { s.route(`0:"`+hidden+`"`, open); s.refuse(hidden, 12) },
			gives("The route to broker-a names " + hidden + "…gives out " + hidden + " in #2…12 attempts to connect from 10.0.0.2 met a refusal")},
		"in a later route": {func(s *stage) { s.refuse(hidden, 2); s.route(`0:"`+hidden+`"`, open) }, gives("The route to broker-a names " + hidden)},
		"of IPv6":          {func(s *stage) { s.route(`0:"fd00::2:20911"`, open); s.Refuse("[fd00::1]:40000", "[fd00::2]:20911") }, gives("names fd00::2:20911")},
		"by a host name":   {func(s *stage) { s.route(`0:"mq-0:20911"`, open); s.refuse(hidden, 2) }, gives("names mq-0:20911…They were for " + hidden)},
		"by a name that a relay could not resolve": {func(s *stage) { s.route(`0:"mq-0:20911"`, open); s.refuse("0.0.0.0:20911", 2) },
			gives("names mq-0:20911…did not resolve")},
		"only the VIP port": {func(s *stage) { s.work(); s.refuse("10.0.0.1:10909", 2) }, gives("10.0.0.1:10909, the VIP port of broker-a")},
		"for some clients": {func(s *stage) {
			s.work()
			s.every(0, 3, func() { s.refuse(broker, 1); s.Wait(2 * time.Second); s.a.Call(send("orders"), ok()) })
		}, gives("The route to broker-a…3 attempts…answered on other connections")},
		"a name server":        {func(s *stage) { s.work(); s.refuse("10.0.0.9:9876", 2) }, gives("Clients cannot reach 10.0.0.9:9876")},
		"some other program's": {func(s *stage) { s.work(); s.refuse("10.0.0.9:5432", 9) }, nil},
	})
}

func TestUnansweredRequests(t *testing.T) {
	tell(t, map[string]story{
		"no reply": {func(s *stage) { s.a.Ask(query("t")); s.b.Ask(poll()); s.Wait(10 * time.Second); s.b.Ask(query("t")) },
			gives(broker + " did not answer GET_ROUTEINFO_BY_TOPIC…both directions")},
		"one cause for each server": {func(s *stage) { s.a.Ask(send("t")); s.b.Ask(poll()); s.Wait(time.Minute); s.route(master, open) },
			gives(broker + " did not answer SEND_MESSAGE_V2 and PULL_MESSAGE")},
		"a reply that the capture lost": {func(s *stage) {
			s.a.Call(send("orders"), ok())
			s.Packets = s.Packets[:len(s.Packets)-1]
			s.every(time.Minute, 1, func() { s.a.Call(send("orders"), ok()) })
		}, nil},
		"a long poll that never ends": {func(s *stage) { s.a.Ask(poll()); s.Wait(30 * time.Second); s.a.Close(synth.Client) },
			gives(broker + " did not answer PULL_MESSAGE")},
		"one connection dropped": {func(s *stage) {
			s.work()
			s.b.Close(synth.Server)
			s.every(time.Second, 2, func() { s.a.Call(send("orders"), ok()) })
		}, gives("did not answer PULL_MESSAGE…the server closed the connection")},
	})
}

func TestSlowPeers(t *testing.T) {
	late := func(s *stage, request *protocol.Frame, by time.Duration) {
		s.a.Ask(request)
		s.Wait(by)
		s.a.Answer(request, ok())
	}
	stall := func(s *stage, side int, lasts time.Duration) {
		s.work()
		request := s.a.Ask(send("orders"))
		s.a.Full[side] = true
		s.a.Segment(side, synth.ACK, nil)
		s.Wait(lasts)
		s.a.Full[side] = false
		s.a.Segment(side, synth.ACK, nil)
		s.a.Answer(request, ok())
	}
	replicate := func(s *stage, confirmAfter time.Duration) {
		slave := s.Dial("10.0.0.5:40000", "10.0.0.1:10912")
		say := func(side int, f ha.Frame) { slave.Write(side, f.AppendTo(nil)) }
		record := []byte(stored(0, 0, ""))
		say(synth.Client, ha.Frame{Stream: ha.Classic, Kind: ha.Report})
		say(synth.Server, ha.Frame{Stream: ha.Classic, Kind: ha.Transfer, Data: record})
		s.Wait(confirmAfter)
		say(synth.Client, ha.Frame{Stream: ha.Classic, Kind: ha.Report, Offset: int64(len(record))})
	}
	tell(t, map[string]story{
		"one long pause":  {func(s *stage) { late(s, send("orders"), 4*time.Second) }, gives("answers slowly…SEND_MESSAGE_V2 from 10.0.0.2, which took 4.00s")},
		"many short ones": {func(s *stage) { s.every(time.Second, 3, func() { late(s, send("orders"), 1200*time.Millisecond) }) }, gives("on 3 occasions")},
		"a cold start":    {func(s *stage) { late(s, send("orders"), 2*time.Second) }, nil},
		"a long poll":     {func(s *stage) { late(s, poll(), 15*time.Second) }, nil},
		"a client that does not read is not the broker's fault": {func(s *stage) { stall(s, synth.Client, 9*time.Second) },
			gives("10.0.0.2 stopped reading…for 9.00s")},
		"a broker that does not read": {func(s *stage) { stall(s, synth.Server, 9*time.Second) }, gives("Broker broker-a at 10.0.0.1:10911 stopped reading")},
		"a burst":                     {func(s *stage) { stall(s, synth.Client, 200*time.Millisecond) }, nil},
		"a slave that lags":           {func(s *stage) { replicate(s, 4*time.Second) }, gives("The slave at 10.0.0.5 lags behind 10.0.0.1:10912…4.00s")},
		"a slave that keeps up":       {func(s *stage) { replicate(s, time.Millisecond) }, nil},
	})
}

func TestRoutes(t *testing.T) {
	const readOnly, writeOnly = `"readQueueNums":4,"writeQueueNums":4,"perm":4`, `"readQueueNums":4,"writeQueueNums":4,"perm":2`
	missing := func(s *stage, topic string) { s.lookup.Call(query(topic), refusal(protocol.TopicNotExist, "")) }
	narrow := func(s *stage, queue string) {
		s.route(master, `"readQueueNums":2,"writeQueueNums":4,"perm":6`)
		s.a.Call(send("orders"), ok("queueId", queue))
	}
	tell(t, map[string]story{
		"none":                           {func(s *stage) { missing(s, "ordres"); missing(s, "TBW102"); missing(s, "%RETRY%g") }, gives("No route for topic ordres")},
		"none any more":                  {func(s *stage) { s.work(); missing(s, "orders") }, gives("No route for topic orders…still had one in #2")},
		"a topic made by its first send": {func(s *stage) { missing(s, "new"); s.a.Call(send("new"), ok()); missing(s, "new") }, nil},
		"read-only":                      {func(s *stage) { s.route(master, readOnly) }, gives("No writable queue in topic orders…broker-a:4r/4w/R--")},
		"no write queues":                {func(s *stage) { s.route(master, `"readQueueNums":4,"writeQueueNums":0,"perm":6`) }, gives("No writable queue")},
		"only a slave":                   {func(s *stage) { s.route(`1:"`+broker+`"`, open) }, gives("No writable queue…names no master")},
		"read-only for a moment":         {func(s *stage) { s.route(master, readOnly); s.route(master, open) }, nil},
		"read-only for a while": {func(s *stage) {
			s.every(30*time.Second, 2, func() { s.route(master, readOnly) })
			s.route(master, open)
		}, gives("No writable queue")},
		"write-only":                    {func(s *stage) { s.route(master, writeOnly); s.a.Call(beat("a", "*"), ok()) }, gives("No readable queue in topic orders")},
		"write-only, with no consumers": {func(s *stage) { s.route(master, writeOnly) }, nil},
		"a send beyond the read queues": {func(s *stage) { narrow(s, "2") }, gives("that nobody reads…only 2 queues…in queue 2")},
		"a send within them":            {func(s *stage) { narrow(s, "1") }, nil},
	})
}

func TestRefusals(t *testing.T) {
	update := func(s *stage, text string) {
		s.a.Call(synth.Request(protocol.UpdateBrokerConfig, text), refusal(protocol.NoPermission, ""))
	}
	tell(t, map[string]story{
		"one cause for each kind, with its clients": {func(s *stage) {
			for _, conn := range []*synth.Conn{s.a, s.b} {
				conn.Call(send("orders"), refusal(protocol.SystemBusy, "[TIMEOUT_CLEAN_QUEUE]broker busy"))
				conn.Call(send("orders"), refusal(protocol.MessageIllegal, "the body has 9 bytes, and maxMessageSize is 8"))
				conn.Call(poll(), refusal(protocol.NoPermission, "access denied: password=hunter2"))
			}
			s.b.Call(beat("late@name", "*"), ok())
		}, gives(
			`Access control…password=***…a producer of group shop at 10.0.0.2 and late@name at 10.0.0.3`,
			"for their size…late@name", "is busy…TIMEOUT_CLEAN_QUEUE…late@name",
		)},
		"another reason, once": {func(s *stage) { s.a.Call(send("orders"), refusal(protocol.SystemError, "odd")) }, nil},
		"another reason, often": {func(s *stage) {
			s.every(0, 3, func() { s.a.Call(send("orders"), refusal(protocol.SystemError, "odd\x1b[2J")) })
		}, gives(`keeps refusing…"odd\u001b[2J"`)},
		"a consumer that starts": {func(s *stage) {
			s.every(0, 9, func() { s.a.Call(poll(), refusal(protocol.SubscriptionNotLatest, "")) })
		}, nil},
		"a risky update":     {func(s *stage) { update(s, "filterServerNums=1\nrocketmqHome=x\n") }, gives("10.0.0.2 tried to change filterServerNums…accepted 0")},
		"an ordinary update": {func(s *stage) { update(s, "fileReservedTime=24\n") }, nil},
	})
}
