package main

import (
	"bytes"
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
