package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/goddard-mq/goddard/conformance/load"
	"github.com/goddard-mq/goddard/conformance/oracle"
)

// A sample is one life of one broker.
type sample struct {
	*load.Result
	start  time.Duration // from exec to the boot line, on an empty store
	cpu    time.Duration // for the measured sends, and the work that they leave behind
	memory int64         // the most anonymous bytes seen
}

func (p plan) measure(ctx context.Context, server oracle.Server) (s sample, err error) {
	dir := filepath.Join(p.dir, "run")
	defer func() {
		// What this server left unwritten must not be the next one's burden.
		err = errors.Join(err, os.RemoveAll(dir), syncDisk(p.dir))
	}()
	var nodes [2]oracle.Node
	for i, name := range []string{"namesrv", "broker"} {
		port, err := oracle.ReservePort()
		if err != nil {
			return s, err
		}
		defer port.Release()
		nodes[i] = oracle.Node{Dir: filepath.Join(dir, name), Port: port.Number}
	}
	nameServer, err := oracle.Start(ctx, server.NameServer(nodes[0]))
	if err != nil {
		return s, err
	}
	defer nameServer.Kill()

	nodes[1].NameServers = []string{nodes[0].Addr()}
	nodes[1].Settings = oracle.Settings{
		"flushDiskType": "ASYNC_FLUSH", "messageIndexEnable": "true",
		"cleanFileForciblyEnable": "false", // or Java may delete what is to be read back
	}
	began := time.Now()
	broker, err := oracle.Start(ctx, server.Broker(nodes[1]))
	if err != nil {
		return s, err
	}
	defer broker.Kill()
	s.start = time.Since(began)

	peak := watchMemory(broker.PID())
	defer func() { s.memory = peak() }()
	s.Result, s.cpu, err = p.drive(ctx, nodes[1].Addr(), broker.PID())
	return s, err
}

func (p plan) drive(ctx context.Context, addr string, pid int) (*load.Result, time.Duration, error) {
	o := load.BaseCase()
	o.Broker, o.Duration, o.Count = addr, 0, p.warmup
	if p.warmup > 0 {
		if _, err := load.Run(ctx, o); err != nil {
			return nil, 0, fmt.Errorf("warm up: %w", err)
		}
	}
	if err := syncDisk(p.dir); err != nil {
		return nil, 0, err
	}
	before, err := cpuOnceIdle(ctx, pid)
	if err != nil {
		return nil, 0, err
	}
	o.Count = p.count
	result, err := load.Run(ctx, o)
	if err != nil {
		return nil, 0, err
	}
	after, err := cpuOnceIdle(ctx, pid)
	if err != nil {
		return nil, 0, err
	}
	return result, after - before, result.ReadBack(ctx)
}

// cpuOnceIdle returns the CPU time of a process when it has caught up with its
// queues and index. An idle JVM still polls, so idle is a tenth of a core.
func cpuOnceIdle(ctx context.Context, pid int) (time.Duration, error) {
	const interval, patience = 300 * time.Millisecond, time.Minute
	used, err := cpuTime(pid)
	for began := time.Now(); err == nil; {
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(interval):
		}
		earlier := used
		if used, err = cpuTime(pid); err == nil && used-earlier <= interval/10 {
			return earlier, nil
		}
		if time.Since(began) > patience {
			return 0, fmt.Errorf("the broker is still busy after %v without a request", patience)
		}
	}
	return 0, err
}

// watchMemory samples a process, since the kernel keeps no peak of anonymous
// memory alone. The function that it returns ends the watch.
func watchMemory(pid int) (peak func() int64) {
	stop, result := make(chan struct{}), make(chan int64)
	go func() {
		tick := time.NewTicker(20 * time.Millisecond)
		defer tick.Stop()
		var most int64
		for {
			now, _ := anonymousMemory(pid) // a broker that is gone fails the load
			most = max(most, now)
			select {
			case <-tick.C:
			case <-stop:
				result <- most
				return
			}
		}
	}()
	return func() int64 {
		close(stop)
		return <-result
	}
}
