package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"
)

func cpuTime(pid int) (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	// The second field is the program's name, which may hold spaces.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	var user, system time.Duration
	if _, err := fmt.Sscan(strings.Join(fields[min(11, len(fields)):], " "), &user, &system); err != nil {
		return 0, fmt.Errorf("read the CPU time of process %d: %w", pid, err)
	}
	const tick = 10 * time.Millisecond // USER_HZ is part of Linux's ABI
	return (user + system) * tick, nil
}

func anonymousMemory(pid int) (int64, error) {
	var kib int64
	_, err := fmt.Sscan(procValue(fmt.Sprintf("/proc/%d/status", pid), "RssAnon"), &kib)
	return kib << 10, err
}

// procValue returns the value of a "name: value" line, or "".
func procValue(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func describeMachine() string {
	return fmt.Sprintf("%d cores (%s), %s of memory, %s/%s, %s", runtime.NumCPU(), procValue("/proc/cpuinfo", "model name"),
		procValue("/proc/meminfo", "MemTotal"), runtime.GOOS, runtime.GOARCH, runtime.Version())
}

func totalCPUTime(pids []int) (total time.Duration, _ error) {
	for _, pid := range pids {
		used, err := cpuTime(pid)
		if err != nil {
			return 0, err
		}
		total += used
	}
	return total, nil
}

// cpuOnceIdle returns the CPU time of processes when they have caught up with their
// queues and index. An idle JVM still polls, so idle is a tenth of a core for each.
func cpuOnceIdle(ctx context.Context, pids ...int) (time.Duration, error) {
	const interval, patience = 300 * time.Millisecond, time.Minute
	used, err := totalCPUTime(pids)
	for began := time.Now(); err == nil; {
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(interval):
		}
		earlier := used
		if used, err = totalCPUTime(pids); err == nil && used-earlier <= time.Duration(len(pids))*interval/10 {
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

func descriptors(pid int) int {
	open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid)) // a broker that is gone fails the load
	return len(open)
}

// settle waits, for a minute at most, until a writer of new pages has gone 3 s without a stall.
// A virtual machine stalls for as long as it is handing freed memory back to its host.
func settle(ctx context.Context, dir string) error {
	const stall, quiet, patience = 15 * time.Millisecond, 3 * time.Second, time.Minute
	probe, err := os.CreateTemp(dir, "probe")
	if err != nil {
		return err
	}
	page, began := make([]byte, 4096), time.Now()
	for stalled := began; err == nil && ctx.Err() == nil && time.Since(stalled) < quiet && time.Since(began) < patience; {
		before := time.Now()
		time.Sleep(time.Millisecond)
		if _, err = probe.Write(page); time.Since(before) > stall {
			stalled = time.Now()
		}
	}
	if waited := time.Since(began); waited > 2*quiet {
		fmt.Printf("    the machine stalled for %v\n", (waited - quiet).Round(time.Second))
	}
	return errors.Join(err, probe.Close(), os.Remove(probe.Name()))
}
