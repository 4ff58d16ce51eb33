package main

// The official clients, end to end: 16 threads send 1 KiB at a time, and a push consumer takes it all.

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

//go:embed EndToEnd.java
var endToEnd string

func (r *rig) routedTopic(name string) error {
	h := header.CreateTopic{Topic: name, DefaultTopic: "TBW102", ReadQueues: 16, WriteQueues: 16, Perm: 6, FilterType: "SINGLE_TAG"}
	if _, err := r.call(r.broker.Addr(), protocol.UpdateAndCreateTopic, &h, nil); err != nil {
		return err
	}
	return r.await(func() error {
		_, err := r.call(r.nameServer.Addr(), protocol.GetRouteInfoByTopic, &header.Route{Topic: name}, nil)
		return err
	})
}

func javaClient(r *rig) error {
	const topic = "JavaClient"
	release, err := oracle.Resolve(r.ctx, oracle.Reference5)
	if err = errors.Join(err, r.routedTopic(topic)); err != nil {
		return err
	}
	home := oracle.Node{Dir: filepath.Join(r.dir, "run", "client")}
	// With its second compiler at work, the client would take both cores for most of the run.
	command := oracle.Java{Release: release, Options: oracle.QuickStart()}.
		Main(home, home.Dir+"/EndToEnd.java", r.nameServer.Addr(), topic, fmt.Sprint(r.period.Milliseconds()))
	command.Files["EndToEnd.java"] = endToEnd
	var rate float64
	var count int64
	cpu, err := r.cost(func() error {
		out, err := oracle.Output(r.ctx, command)
		_, figures, _ := strings.Cut(out, "figures:")
		if _, unread := fmt.Sscan(figures, &rate, &count); err == nil && unread != nil {
			err = fmt.Errorf("the client printed %q", out)
		}
		return err
	})
	r.record(javaRate, rate)
	r.record(javaCPU, microseconds(cpu, count))
	return err
}

func goClient(r *rig) error {
	const topic = "GoClient"
	if err := r.routedTopic(topic); err != nil {
		return err
	}
	servers, name := primitive.NamesrvAddr{r.nameServer.Addr()}, fmt.Sprint("go", time.Now().UnixNano())
	p, err := rocketmq.NewProducer(producer.WithNameServer(servers), producer.WithInstanceName(name), producer.WithGroupName(name))
	if err != nil {
		return err
	}
	c, err := rocketmq.NewPushConsumer(consumer.WithNameServer(servers), consumer.WithInstance(name+"c"), consumer.WithGroupName(name),
		consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))
	if err != nil {
		return err
	}
	var sent, received atomic.Int64
	if err := errors.Join(p.Start(), c.Subscribe(topic, consumer.MessageSelector{}, func(_ context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		received.Add(int64(len(batch)))
		return consumer.ConsumeSuccess, nil
	}), c.Start()); err != nil {
		return err
	}
	defer func() { _, _ = p.Shutdown(), c.Shutdown() }()
	content := make([]byte, 1024)
	sendForPeriod := func() error {
		var threads errgroup.Group
		for range 16 {
			threads.Go(func() error {
				for began := time.Now(); time.Since(began) < r.period; sent.Add(1) {
					if _, err := p.SendSync(r.ctx, primitive.NewMessage(topic, content)); err != nil {
						return err
					}
				}
				return nil
			})
		}
		return errors.Join(threads.Wait(), r.await(func() error {
			if received.Load() < sent.Load() {
				return fmt.Errorf("%d of %d messages came", received.Load(), sent.Load())
			}
			return nil
		}))
	}
	if err := sendForPeriod(); err != nil {
		return err
	}
	before := sent.Load()
	cpu, err := r.cost(func() error {
		began, err := time.Now(), sendForPeriod()
		r.record(goRate, float64(sent.Load()-before)/time.Since(began).Seconds())
		return err
	})
	r.record(goCPU, microseconds(cpu, sent.Load()-before))
	return err
}
