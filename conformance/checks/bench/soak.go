package main

// The soak: every kind of work at a steady rate, while retention deletes behind it.

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/internal/tools/load"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// Each compares the median of the last quarter with that of the second.
var soakRows = [3]*row{
	{name: "Soak: memory at the end, % of that earlier", limit: 110},
	{name: "Soak: goroutines, the same", limit: 110},
	{name: "Soak: descriptors, the same", limit: 110},
}

func soakCluster(r *rig) error {
	metrics, err := r.place(nil)
	if err != nil {
		return err
	}
	var hours []string
	for hour := range 24 {
		hours = append(hours, fmt.Sprintf("%02d", hour))
	}
	return cluster(oracle.Settings{
		"mappedFileSizeCommitLog": "33554432", "mappedFileSizeConsumeQueue": "200000", "maxHashSlotNum": "100000", "maxIndexNum": "400000",
		"fileReservedTime": "1", "deleteWhen": strings.Join(hours, ";"), "messageDelayLevel": "1s 2s 3s",
		"metricsExporterType": "PROM", "metricsPromExporterPort": fmt.Sprint(metrics.Port),
	})(r)
}

func soak(r *rig) error {
	var samples [3][]float64
	for round, began := 0, time.Now(); time.Since(began) < r.soak; round++ {
		if err := r.mixedRound(round); err != nil {
			return err
		}
		goroutines, err := r.gauge("go_goroutines")
		anonymous, unread := anonymousMemory(r.broker.PID())
		if err = errors.Join(err, unread, r.age()); err != nil {
			return err
		}
		for i, value := range []float64{mebibytes(anonymous), goroutines, float64(descriptors(r.broker.PID()))} {
			samples[i] = append(samples[i], value)
		}
	}
	if _, err := os.Stat(filepath.Join(r.broker.Dir, "store", "commitlog", strings.Repeat("0", 20))); err == nil {
		return errors.New("retention deleted nothing: it needs a -soak of 3 minutes or more")
	}
	for i, all := range samples {
		early, late := median(all[len(all)/4:len(all)/2]), median(all[3*len(all)/4:])
		fmt.Printf("    from %s to %s\n", number(early), number(late))
		r.record(soakRows[i], 100*late/early)
	}
	return nil
}

// mixedRound makes new connections, and a topic that it deletes again.
func (r *rig) mixedRound(round int) error {
	var all errgroup.Group
	all.Go(func() error {
		o := r.options()
		o.Rate, o.Consume = 1000, true
		_, err := load.Run(r.ctx, o)
		return err
	})
	all.Go(func() error {
		o := r.options()
		o.Topic, o.Queues, o.Duration, o.Count = "Popped", 4, 0, 256
		if _, err := load.Run(r.ctx, o); err != nil {
			return err
		}
		return popAll(r.ctx, o, "poppers", o.Count)
	})
	all.Go(func() error {
		topic := fmt.Sprint("Passing", round)
		err := errors.Join(r.routedTopic(topic), r.routedTopic("Features"))
		for i := 0; i < 50 && err == nil; i++ {
			err = r.useFeatures(topic)
		}
		_, failed := r.call(r.broker.Addr(), protocol.DeleteTopicInBroker, &header.TopicName{Topic: topic}, nil)
		return errors.Join(err, failed)
	})
	return all.Wait()
}

// useFeatures sends a message of each kind, commits a transaction, retries a message and looks one up.
func (r *rig) useFeatures(passing string) error {
	send := func(topic string, sysFlag message.SysFlag, name, value string) (id message.OffsetID, reply *protocol.Frame, err error) {
		h := header.Send{ProducerGroup: []byte("soak"), Topic: []byte(topic), DefaultTopic: []byte("TBW102"), SysFlag: int32(sysFlag),
			Properties: message.Properties(nil).With(name, value).With("PGROUP", "soak").With(message.PropUniqKey, fmt.Sprintf("%032X", time.Now().UnixNano()))}
		if reply, err = r.ask(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2)); err == nil {
			id, err = message.ParseOffsetID(reply.Fields.Get("msgId"))
		}
		return id, reply, err
	}
	_, _, delayed := send("Features", 0, message.PropDelayLevel, "2")
	_, _, timed := send("Features", 0, message.PropTimerDelaySec, "5")
	_, _, passed := send(passing, 0, message.PropKeys, "k")
	plain, _, sent := send("Features", 0, message.PropKeys, "k")
	half, receipt, prepared := send("Features", message.Prepared, "TRAN_MSG", "true")
	if err := errors.Join(delayed, timed, passed, sent, prepared); err != nil {
		return err
	}
	fields := func(pairs ...any) (f protocol.Fields) {
		for i := 0; i < len(pairs); i += 2 {
			f = f.With(fmt.Sprint(pairs[i]), fmt.Sprint(pairs[i+1]))
		}
		return f
	}
	_, committed := r.ask(protocol.EndTransaction, fields("producerGroup", "soak", "tranStateTableOffset", receipt.Fields.Get("queueOffset"),
		"commitLogOffset", half.LogOffset, "commitOrRollback", int(message.Committed), "msgId", receipt.Fields.Get("transactionId")))
	_, retried := r.ask(protocol.ConsumerSendMsgBack, fields("group", "retriers", "offset", plain.LogOffset, "delayLevel", 1))
	_, found := r.ask(protocol.QueryMessage, fields("topic", "Features", "key", "k", "maxNum", 8, "beginTimestamp", 0, "endTimestamp", int64(1)<<60))
	return errors.Join(committed, retried, found)
}

func (r *rig) ask(code protocol.Code, fields protocol.Fields) (*protocol.Frame, error) {
	ctx, cancel := context.WithTimeout(r.ctx, time.Minute)
	defer cancel()
	reply, err := r.client.Call(ctx, r.broker.Addr(), protocol.NewRequest(code, fields, []byte("soak")))
	if err == nil && reply.Err() != nil {
		err = fmt.Errorf("%s: %w", code.RequestName(), reply.Err())
	}
	return reply, err
}

// age makes the segments that are a minute old look as if their hour had passed.
func (r *rig) age() error {
	dir := filepath.Join(r.broker.Dir, "store", "commitlog")
	segments, err := os.ReadDir(dir)
	for _, segment := range segments {
		if info, err := segment.Info(); err == nil && time.Since(info.ModTime()) > time.Minute {
			_ = os.Chtimes(filepath.Join(dir, segment.Name()), time.Time{}, time.Now().Add(-2*time.Hour)) // it may have just gone
		}
	}
	return err
}

func (r *rig) gauge(name string) (float64, error) {
	resp, err := http.Get("http://127.0.0.1:" + r.broker.Settings["metricsPromExporterPort"] + "/metrics")
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close() //nolint:errcheck // it was only read
	for lines := bufio.NewScanner(resp.Body); lines.Scan(); {
		if line := lines.Text(); strings.HasPrefix(line, name) {
			return strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
		}
	}
	return 0, fmt.Errorf("the broker has no metric %s", name)
}
