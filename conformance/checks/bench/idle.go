package main

// The case of more connections than the broker has descriptors.

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

var (
	idleFailed  = &row{name: "1,100 idle connections: an earlier producer's failed sends", exact: true}
	idleRefusal = &row{name: "1,100 idle connections: log lines about refusing them", exact: true, limit: 1}
	idleErrors  = &row{name: "1,100 idle connections: other log lines about open files", exact: true}

	refusalLine = regexp.MustCompile(`(?i)(refus|accept).*connection|connection.*refus`)
)

func idleFigures() []*row { return []*row{idleFailed, idleRefusal, idleErrors} }

func limitFiles(c *oracle.Command) {
	c.Program, c.Args = "sh", append([]string{"-c", `ulimit -n 1024 && exec "$0" "$@"`, c.Program}, c.Args...)
}

func idleConnections(r *rig) error {
	// Each send goes to a new queue and each eighth to a new topic, for longer than the 5 s between checkpoints.
	const idle, sends, queues, interval = 1100, 400, 8, 20 * time.Millisecond
	place := func(n int) (topic string, queue int) { return fmt.Sprint("Idle", n/queues), n % queues }
	producer, err := r.dialPeer()
	if err != nil {
		return err
	}
	defer producer.close()
	if _, err := producer.call(sendRequest("First", 0, numberedBody(0, 1024))); err != nil {
		return err
	}
	earlier, err := os.ReadFile(r.broker.LogPath())
	if err != nil {
		return err
	}
	for range idle {
		p, err := r.dialPeer()
		if err != nil {
			return err
		}
		defer p.close()
	}
	var failed failures
	var stored []int
	for n := range sends {
		time.Sleep(interval)
		topic, queue := place(n)
		_, err := producer.call(sendRequest(topic, queue, numberedBody(n, 1024)))
		if err == nil {
			stored = append(stored, n)
		}
		failed.note(err)
	}
	for _, n := range stored {
		topic, queue := place(n)
		failed.note(producer.readBack(topic, queue, 0, numberedBody(n, 1024)))
	}
	log, err := os.ReadFile(r.broker.LogPath())
	if err != nil {
		return err
	}
	var refusals, others float64
	for line := range strings.Lines(string(log[len(earlier):])) {
		if refusalLine.MatchString(line) {
			refusals++
		} else if strings.Contains(line, "too many open files") {
			others++
		}
	}
	r.record(idleRefusal, refusals)
	r.record(idleErrors, others)
	return r.recordFailures(idleFailed, &failed)
}
