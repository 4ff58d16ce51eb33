package main

// The cases in which `mqbroker --enable-proxy` is held against Java's proxy in local mode.

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/conformance/checks/bench/sdkload"
)

const grpcPart = "grpc"

// loadRows are the figures of sends, or of receives.
type loadRows struct{ rate, cpu, middle, tail *row }

func newLoadRows(prefix, one string) loadRows {
	return loadRows{
		rate:   &row{name: fmt.Sprintf("%s: %ss a second", prefix, one), more: true, ratio: 4},
		cpu:    &row{name: fmt.Sprintf("%s: CPU for a %s, µs", prefix, one), ratio: 6},
		middle: &row{name: fmt.Sprintf("%s: a %s's median, ms", prefix, one)},
		tail:   &row{name: fmt.Sprintf("%s: a %s's p99, ms", prefix, one)},
	}
}

// A transport is plain text or TLS, with its figures.
type transport struct {
	secure              bool
	sends, receives     loadRows
	memory              *row
	idleMemory, idleCPU *row
}

func newTransport(name string, secure bool) *transport {
	return &transport{
		secure: secure, sends: newLoadRows(name, "send"), receives: newLoadRows(name, "receive"),
		memory:     &row{name: name + ": anonymous memory under load, MiB", limit: 128},
		idleMemory: &row{name: name + ": 10,000 idle clients, MiB", limit: 512},
		idleCPU:    &row{name: name + ": 10,000 idle clients, % of a core"},
	}
}

func (t *transport) rows() []*row {
	s, r := t.sends, t.receives
	return []*row{s.rate, s.cpu, s.middle, s.tail, r.rate, r.cpu, r.middle, r.tail, t.memory, t.idleMemory, t.idleCPU}
}

var (
	plainText = newTransport("Plain text", false)
	overTLS   = newTransport("TLS", true)
	grpcRows  = slices.Concat(plainText.rows(), overTLS.rows())
)

func grpcCases() []caseGroup {
	return []caseGroup{
		{name: "gRPC", start: warmProxy, cases: []step{
			{"grpc-load-plain", inRounds(plainText.sendAndReceive), nil},
			{"grpc-load-tls", inRounds(overTLS.sendAndReceive), nil},
		}},
		{name: "gRPC, idle in plain text", start: startProxy, cases: []step{{"grpc-idle-plain", plainText.idleClients, nil}}},
		{name: "gRPC, idle over TLS", start: startProxy, cases: []step{{"grpc-idle-tls", overTLS.idleClients, nil}}},
	}
}

// warmProxy runs both loads over both transports in turn, for 20 periods or twice the plan's
// warm-up. Java's rates are still rising after the usual one.
func warmProxy(r *rig) error {
	if err := startProxy(r); err != nil {
		return err
	}
	var count int64
	began := time.Now()
	for turn := 0; count < 2*r.warmup && time.Since(began) < 20*r.period; turn++ {
		l, err := r.newSDKLoad(turn%2 == 1)
		if err != nil {
			return err
		}
		sent, err := l.Send(r.ctx)
		if err != nil {
			return err
		}
		l.Count = sent.Count
		received, err := l.Receive(r.ctx)
		if err != nil {
			return err
		}
		count += sent.Count
		fmt.Printf("    warming up: %s sends and %s receives a second\n", number(sent.Rate()), number(received.Rate()))
	}
	return nil
}

// newSDKLoad returns the shape of the base case, on a topic and a group that it creates.
func (r *rig) newSDKLoad(secure bool) (sdkload.Load, error) {
	o := r.options()
	target, err := r.newTarget(secure, o.Queues)
	return sdkload.Load{Target: target, Clients: o.Connections, InFlight: o.InFlight, Size: o.Size, Count: r.count / 2, Duration: r.period}, err
}

func (t *transport) sendAndReceive(r *rig) error {
	l, err := r.newSDKLoad(t.secure)
	if err != nil {
		return err
	}
	peak := watchMemory(r.broker.PID())
	l.Count, err = r.timeLoad(t.sends, l.Send)
	if err == nil {
		_, err = r.timeLoad(t.receives, l.Receive)
	}
	r.record(t.memory, mebibytes(peak()))
	return err
}

// timeLoad records a load's figures, and returns how many messages it had.
func (r *rig) timeLoad(rows loadRows, run func(context.Context) (sdkload.Result, error)) (int64, error) {
	var result sdkload.Result
	cpu, err := r.cost(func() (err error) {
		result, err = run(r.ctx)
		return err
	})
	if err != nil {
		return 0, err
	}
	r.record(rows.rate, result.Rate())
	r.record(rows.cpu, microseconds(cpu, result.Count))
	r.record(rows.middle, result.Median.Seconds()*1000)
	r.record(rows.tail, result.P99.Seconds()*1000)
	return result.Count, nil
}

// idleClients has 50 producers and 50 consumers on each of 100 topics, and a group for each topic.
func (t *transport) idleClients(r *rig) error {
	const topics, pairs, queues = 100, 50, 8
	var targets []sdkload.Target
	for range topics {
		consumer, err := r.newTarget(t.secure, queues)
		if err != nil {
			return err
		}
		producer := consumer
		producer.Group = ""
		targets = append(targets, slices.Repeat([]sdkload.Target{producer, consumer}, pairs)...)
	}
	pid, began := r.broker.PID(), time.Now()
	peak := watchMemory(pid)
	err := sdkload.Idle(r.ctx, targets, func(ctx context.Context) error {
		fmt.Printf("    %d clients started in %.0f s\n", len(targets), time.Since(began).Seconds())
		before, err := cpuTime(pid)
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(sdkload.RouteInterval):
		}
		after, err := cpuTime(pid)
		r.record(t.idleCPU, 100*float64(after-before)/float64(sdkload.RouteInterval))
		return err
	})
	r.record(t.idleMemory, mebibytes(peak()))
	return err
}
