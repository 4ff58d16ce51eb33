package main

// The cases in which Goddard is held against Java.

import (
	"fmt"
	"maps"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/history"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/internal/tools/load"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

var (
	sends      = &row{name: "Sends a second", more: true, ratio: 6, share: 50}
	byDefault  = &row{name: "Each one's default flush, sends a second", more: true, ratio: 3}
	sendCPU    = &row{name: "CPU for a send, µs", ratio: 8}
	pullCPU    = &row{name: "CPU for a pulled message, µs", ratio: 4}
	lone       = &row{name: "p99 with one send in flight, µs", ratio: 2}
	memory     = &row{name: "Anonymous memory, MiB", limit: 64}
	delivery   = &row{name: "Send to consume, p99.9, ms", ratio: 2}
	crowd      = &row{name: "256 connections, sends a second", more: true, share: 95}
	synced     = &row{name: "SYNC_FLUSH, sends a second", more: true, ratio: 2}
	loneSynced = &row{name: "SYNC_FLUSH, a lone send's median, µs"}
	copied     = &row{name: "SYNC_MASTER, sends a second", more: true, ratio: 2}
	popped     = &row{name: "POP with acks, messages a second", more: true, ratio: 2}
	small      = &row{name: "128 B, sends a second", more: true, ratio: 1}
	large      = &row{name: "64 KiB, sends a second", more: true, share: 95}
	batched    = &row{name: "Batches of 32, messages a second", more: true, ratio: 1}
	routes     = &row{name: "Route queries a second", more: true, ratio: 4}
	javaRate   = &row{name: "Java's client, messages a second", more: true, ratio: 1}
	javaCPU    = &row{name: "Java's client, CPU a message, µs"}
	goRate     = &row{name: "The Go client, messages a second", more: true, ratio: 1}
	goCPU      = &row{name: "The Go client, CPU a message, µs"}
	startTime  = &row{name: "Start, s", limit: 0.2}
	failedOver = &row{name: "Failover after kill -9, s", limit: 3}

	comparedRows = []*row{
		byDefault, sends, sendCPU, pullCPU, lone, memory, delivery, crowd, synced, loneSynced, copied, popped, small, large, batched, routes,
		javaRate, javaCPU, goRate, goCPU, startTime, failedOver,
	}
)

func comparisons() []caseGroup {
	return []caseGroup{
		{name: "ASYNC_FLUSH", start: warmCluster, needs: anyServer, cases: []step{
			{"base", baseCase, anyServer},
			{"lone", loneSend, anyServer},
			{"delivery", timeDelivery, nil},
			{"connections", rateOf(crowd, func(o *load.Options) { o.Connections, o.InFlight = 256, 1 }), anyServer},
			{"small", rateOf(small, func(o *load.Options) { o.Size, o.Count = 128, 600_000 }), anyServer},
			{"large", rateOf(large, func(o *load.Options) { o.Size, o.Count = 64<<10, 12_000 }), anyServer},
			{"batch", rateOf(batched, func(o *load.Options) { o.Batch, o.InFlight, o.Count = 32, 8, 600_000 }), nil},
			{"pop", popAndAck, has5},
			{"go-client", goClient, nil},
			{"java-client", javaClient, nil},
			{"routes", queryRoutes, nil},
		}},
		{name: "SYNC_FLUSH", start: cluster(oracle.Settings{"flushDiskType": "SYNC_FLUSH"}), cases: []step{
			{"sync-flush", syncedCase, nil},
			{"sync-lone", loneSyncedSend, nil},
		}},
		{name: "SYNC_MASTER", start: pair, cases: []step{{"sync-master", warmRate(copied), nil}}},
		{name: "controller mode", start: func(*rig) error { return nil }, cases: []step{{"failover", failOver, has5}}},
	}
}

func warmCluster(r *rig) (err error) {
	if r.nameServer, err = r.launch(r.server.NameServer, nil); err != nil {
		return err
	}
	began := time.Now()
	if r.broker, err = r.launchBroker(nil); err != nil {
		return err
	}
	r.record(startTime, time.Since(began).Seconds())
	return r.warm(r.warmup)
}

func (r *rig) warm(count int64) error {
	o := r.options()
	o.Duration, o.Count = 0, count
	_, err := load.Run(r.ctx, o)
	return err
}

func microseconds(d time.Duration, count int64) float64 { return d.Seconds() * 1e6 / float64(count) }

func baseCase(r *rig) error {
	o, peak := r.options(), watchMemory(r.broker.PID())
	o.Duration, o.Count = 0, r.count
	var result *load.Result
	cpu, err := r.cost(func() (err error) {
		result, err = load.Run(r.ctx, o)
		return err
	})
	if r.record(memory, mebibytes(peak())); err != nil {
		return err
	}
	r.record(sends, result.Rate)
	if _, isJava := r.server.(oracle.Java); isJava {
		r.record(byDefault, result.Rate)
	}
	r.record(sendCPU, microseconds(cpu, result.Acknowledged))
	if r.paced == 0 {
		r.paced = result.Rate / 2
	}
	if _, isFloor := r.server.(floor); isFloor {
		return nil
	}
	// The first reading warms up.
	if err := result.ReadBack(r.ctx); err != nil {
		return err
	}
	cpu, err = r.cost(func() error { return result.ReadBack(r.ctx) })
	r.record(pullCPU, microseconds(cpu, result.Acknowledged))
	return err
}

func rateOf(figure *row, change func(*load.Options)) func(*rig) error {
	return func(r *rig) error {
		o := r.options()
		change(&o)
		result, err := r.send(o)
		if err == nil {
			r.record(figure, result.Rate)
		}
		return err
	}
}

// warmRate is the base case on a broker that has only just started.
func warmRate(figure *row) func(*rig) error {
	return func(r *rig) error {
		if err := r.warm(r.warmup / 3); err != nil {
			return err
		}
		return rateOf(figure, func(o *load.Options) { o.Count = r.count })(r)
	}
}

// syncedCase is, for Goddard, also the case of its default.
func syncedCase(r *rig) error {
	err := warmRate(synced)(r)
	if rates := r.results[synced][r.server.Name()]; err == nil && r.server.Name() == ours {
		r.record(byDefault, rates[len(rates)-1])
	}
	return err
}

// oneAtATime sends with one request in flight.
func (r *rig) oneAtATime() (*load.Result, error) {
	o := r.options()
	o.Connections, o.InFlight, o.Duration = 1, 1, r.period/2
	return r.send(o)
}

func loneSend(r *rig) error {
	result, err := r.oneAtATime()
	if err == nil {
		r.record(lone, float64(result.Latency.P99))
	}
	return err
}

func loneSyncedSend(r *rig) error {
	result, err := r.oneAtATime()
	if err == nil {
		r.record(loneSynced, float64(result.Latency.P50))
	}
	return err
}

func timeDelivery(r *rig) error {
	o := r.options()
	if o.Rate, o.Consume = r.paced, true; o.Rate == 0 { // the base case was left out
		o.Rate = 20_000
	}
	result, err := r.send(o)
	if err == nil {
		fmt.Printf("    at %.0f a second: sends %+v, deliveries %+v µs\n", o.Rate, result.Latency, result.Delivery)
		r.record(delivery, float64(result.Delivery.P999)/1000)
	}
	return err
}

func popAndAck(r *rig) error {
	o := r.options()
	o.Topic, o.Duration, o.Count = "Popped", 0, r.count/8
	result, err := load.Run(r.ctx, o)
	if err != nil {
		return err
	}
	var took time.Duration
	for _, group := range []string{"warming", "measured"} {
		began := time.Now()
		if err := popAll(r.ctx, o, group, result.Acknowledged); err != nil {
			return err
		}
		took = time.Since(began)
	}
	r.record(popped, float64(result.Acknowledged)/took.Seconds())
	return nil
}

// queryRoutes registers two brokers that are never dialled, each with every topic.
func queryRoutes(r *rig) error {
	r.broker.Kill() // an idle JVM takes CPU from the name server
	var registration body.Registration
	registration.Table.Topics = map[string]body.TopicConfig{}
	var queries []*protocol.Frame
	for i := range 10_000 {
		name := fmt.Sprint("topic-", i*7919%10_000)
		registration.Table.Topics[name] = body.NewTopicConfig(name, 8, body.PermReadWrite)
		queries = append(queries, protocol.NewRequest(protocol.GetRouteInfoByTopic, header.Encode(&header.Route{Topic: name}), nil))
	}
	content, _ := registration.Encode(body.Plain)
	for i := range 2 {
		h := header.RegisterBroker{BrokerIdentity: header.BrokerIdentity{ClusterName: "C", BrokerName: fmt.Sprint("b", i), BrokerAddr: fmt.Sprint("127.0.0.1:", i+1)}}
		h.HAServerAddr = h.BrokerAddr
		if _, err := r.call(r.nameServer.Addr(), protocol.RegisterBroker, &h, content); err != nil {
			return err
		}
	}
	o := r.options()
	o.Duration *= 2
	if _, err := repeatRequests(r.ctx, r.nameServer.Addr(), o, queries); err != nil {
		return err
	}
	rate, err := repeatRequests(r.ctx, r.nameServer.Addr(), r.options(), queries)
	r.record(routes, rate)
	return err
}

func pair(r *rig) error {
	settings := oracle.Settings{"brokerRole": "SYNC_MASTER", "totalReplicas": "2", "inSyncReplicas": "2"}
	if err := cluster(settings)(r); err != nil {
		return err
	}
	maps.Copy(settings, oracle.Settings{"brokerRole": "SLAVE", "brokerId": "1"})
	if _, err := r.launchBroker(settings); err != nil {
		return err
	}
	return r.await(func() error { return r.warm(1) })
}

// failOver times from the kill until a sender that follows the route is acknowledged by the survivor.
func failOver(r *rig) (err error) {
	if r.nameServer, err = r.launch(r.server.NameServer, nil); err != nil {
		return err
	}
	controller, err := r.place(nil)
	if err != nil {
		return err
	}
	controller.Settings = oracle.Quorum([]string{controller.Addr()}, 0)
	controller.command = r.server.(oracle.ControllerServer).Controller(controller.Node)
	if err := r.boot(controller); err != nil {
		return err
	}
	g := history.Group{Name: brokerName, Topic: "failover", NameServer: r.nameServer.Addr(), Controllers: []string{controller.Addr()}, Client: r.client}
	var replicas [2]*node
	for i := range replicas {
		replicas[i], err = r.launchBroker(oracle.Settings{"enableControllerMode": "true", "controllerAddr": controller.Addr(), "allAckInSyncStateSet": "true"})
		if err == nil && i == 0 {
			err = r.await(func() error { return g.CreateTopic(r.ctx, replicas[0].Addr()) })
		}
		if err != nil {
			return err
		}
	}
	traffic := g.Start(r.ctx, 20*time.Millisecond)
	defer traffic.Stop()
	flowsTo := func(n *node) error {
		since := time.Now()
		return r.await(func() error {
			addr, err := traffic.FlowsSince(since)
			if err == nil && addr != n.Addr() {
				err = fmt.Errorf("sends go to %s", addr)
			}
			return err
		})
	}
	err = r.await(func() error {
		if _, err := r.call(replicas[1].Addr(), protocol.GetTopicConfig, &header.TopicName{Topic: g.Topic}, nil); err != nil {
			return err
		}
		_, err := g.InSync(r.ctx, 2)
		return err
	})
	if err == nil {
		err = flowsTo(replicas[0])
	}
	if err != nil {
		return err
	}
	began := time.Now()
	replicas[0].Kill()
	err = flowsTo(replicas[1])
	r.record(failedOver, time.Since(began).Seconds())
	return err
}
