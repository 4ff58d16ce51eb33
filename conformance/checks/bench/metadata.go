package main

// The cases of many topics and groups.

import (
	"errors"
	"fmt"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
)

// So many entries are made one by one, and timed in laps.
const tableSize, lapSize = 20_000, 1000

// tableRows are the figures for one kind of entry.
type tableRows struct{ time, growth, cpu, written, deletion *row }

func newTableRows(kind string) tableRows {
	prefix := "20,000 " + kind + " one by one: "
	return tableRows{
		&row{name: prefix + "time, s", limit: 55}, &row{name: prefix + "the last thousand, times the first"},
		&row{name: prefix + "the broker's CPU for each, µs"}, &row{name: prefix + "written to files and sockets for each, KiB"},
		&row{name: prefix + "each of a thousand deletions afterwards, ms"},
	}
}

var manyTopics, manyGroups = newTableRows("topics"), newTableRows("groups")

func metadataFigures() (figures []*row) {
	for _, r := range []tableRows{manyTopics, manyGroups} {
		figures = append(figures, r.time, r.growth, r.cpu, r.written, r.deletion)
	}
	return figures
}

func metadataCases() []caseGroup {
	return []caseGroup{alone("topics-20000", defaultCluster(nil), createTopics), alone("groups-20000", defaultCluster(nil), createGroups)}
}

// noFields returns a header that sets nothing.
func noFields() header.Header { return new(header.GroupPage) }

func entryName(i int) string { return fmt.Sprintf("one-by-one-%05d", i) }

// createTopics asks for each topic's route as soon as the topic is made, within the time.
func createTopics(r *rig) error {
	err := r.oneByOne(manyTopics, func(name string) error {
		h := header.CreateTopic{Topic: name, DefaultTopic: "TBW102", ReadQueues: 8, WriteQueues: 8, Perm: 6, FilterType: "SINGLE_TAG"}
		_, err := r.call(r.broker.Addr(), protocol.UpdateAndCreateTopic, &h, nil)
		if err == nil {
			_, err = r.call(r.nameServer.Addr(), protocol.GetRouteInfoByTopic, &header.Route{Topic: name}, nil)
		}
		return err
	})
	if err != nil {
		return err
	}
	var table body.TopicTable
	err = r.tableAfterKill(protocol.GetAllTopicConfig, &table)
	if err = errors.Join(err, hasEveryEntry(table.Topics)); err != nil {
		return err
	}
	return r.deleteSome(manyTopics, protocol.DeleteTopicInBroker, func(name string) header.Header { return &header.TopicName{Topic: name} })
}

func createGroups(r *rig) error {
	err := r.oneByOne(manyGroups, func(name string) error {
		_, err := r.call(r.broker.Addr(), protocol.UpdateAndCreateSubscriptionGroup, noFields(), fastjson.Marshal(body.NewGroupConfig(name)))
		return err
	})
	if err != nil {
		return err
	}
	var table body.GroupTable
	err = r.tableAfterKill(protocol.GetAllSubscriptionGroupConfig, &table)
	if err = errors.Join(err, hasEveryEntry(table.Groups)); err != nil {
		return err
	}
	return r.deleteSome(manyGroups, protocol.DeleteSubscriptionGroup, func(name string) header.Header {
		return &header.DeleteGroup{Group: name, CleanOffsets: true}
	})
}

func (r *rig) deleteSome(figures tableRows, code protocol.Code, naming func(name string) header.Header) error {
	began := time.Now()
	for i := range lapSize {
		if _, err := r.call(r.broker.Addr(), code, naming(entryName(i)), nil); err != nil {
			return err
		}
	}
	r.record(figures.deletion, 1000*time.Since(began).Seconds()/lapSize)
	return nil
}

func (r *rig) oneByOne(figures tableRows, create func(name string) error) error {
	var laps [tableSize / lapSize]time.Duration
	var total time.Duration
	before, err := bytesWritten(r.broker.PID())
	if err != nil {
		return err
	}
	cpu, err := r.cost(func() error {
		for lap := range laps {
			began := time.Now()
			for i := lap * lapSize; i < (lap+1)*lapSize; i++ {
				if err := create(entryName(i)); err != nil {
					return fmt.Errorf("%s: %w", entryName(i), err)
				}
			}
			laps[lap] = time.Since(began)
			total += laps[lap]
		}
		return nil
	})
	if err != nil {
		return err
	}
	after, err := bytesWritten(r.broker.PID())
	r.record(figures.time, total.Seconds())
	r.record(figures.growth, laps[len(laps)-1].Seconds()/laps[0].Seconds())
	r.record(figures.cpu, float64(cpu.Microseconds())/tableSize)
	r.record(figures.written, float64(after-before)/1024/tableSize)
	return err
}

// bytesWritten returns all that a process has passed to write and its like, its log included.
func bytesWritten(pid int) (bytes int64, err error) {
	if _, err := fmt.Sscan(procValue(fmt.Sprintf("/proc/%d/io", pid), "wchar"), &bytes); err != nil {
		return 0, fmt.Errorf("read what process %d has written: %w", pid, err)
	}
	return bytes, nil
}

// tableAfterKill reads a table from a broker that has come back from kill -9.
func (r *rig) tableAfterKill(code protocol.Code, table any) error {
	r.broker.Kill()
	if err := r.boot(r.broker); err != nil {
		return err
	}
	reply, err := r.call(r.broker.Addr(), code, noFields(), nil)
	if err != nil {
		return err
	}
	return fastjson.Unmarshal(reply.Body, table)
}

func hasEveryEntry[E any](table map[string]E) error {
	for i := range tableSize {
		if _, ok := table[entryName(i)]; !ok {
			return fmt.Errorf("%s is gone after kill -9", entryName(i))
		}
	}
	return nil
}
