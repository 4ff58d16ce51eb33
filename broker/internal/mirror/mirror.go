// Package mirror copies what is not in the log from one broker of a group to
// another: topics, groups and request modes, and the progress of consumers, delays
// and timers. It also has a slave forget what its master deleted: see [Deletions].
//
// From a Goddard master a [Subscriber] copies the tables by change. From Java's, a
// [Follower] copies them whole, in the rounds in which it copies any master's progress.
//
// Progress speaks of records, so it is taken only once the log here holds all that
// the other's did. A promotion can then repeat work, but not skip any.
package mirror

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/backfill"
	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/broker/internal/delay"
	"github.com/goddard-mq/goddard/broker/internal/groups"
	"github.com/goddard-mq/goddard/broker/internal/modes"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/progress"
	"github.com/goddard-mq/goddard/broker/internal/timer"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store"
)

const (
	callTimeout = 10 * time.Second
	pageSize    = 2000
)

// Metadata is the state that is copied to.
type Metadata struct {
	Client   *remoting.Client
	Log      *slog.Logger
	Store    *store.Store
	Topics   *topics.Table
	Groups   *groups.Table
	Modes    *modes.Table
	Offsets  *offsets.Table
	Progress *progress.Table
	Delays   *delay.Levels
	Timers   *timer.Timers

	Deletions *Deletions
	Changes   *changes.Log
	Backfill  *backfill.Tables
}

// peer is the broker that is copied from.
type peer struct {
	*Metadata
	addr string
}

func (p peer) call(ctx context.Context, code protocol.Code, h header.Header) (*protocol.Frame, error) {
	req := protocol.NewRequest(code, nil, nil)
	if h != nil {
		req.Fields = header.Encode(h)
	}
	return p.send(ctx, req)
}

func (p peer) send(ctx context.Context, req *protocol.Frame) (*protocol.Frame, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := p.Client.Call(ctx, p.addr, req)
	if err == nil {
		err = resp.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("%s to %s: %w", req.Name(), p.addr, err)
	}
	return resp, nil
}

func (p peer) fetch(ctx context.Context, code protocol.Code, h header.Header, into any) (protocol.Fields, error) {
	resp, err := p.call(ctx, code, h)
	if err != nil {
		return nil, err
	}
	return resp.Fields, fastjson.Unmarshal(resp.Body, into)
}

// isUnsupported reports whether a broker does not have what was asked for, as 4.x has no timers.
func isUnsupported(err error) bool {
	refusal, ok := errors.AsType[*protocol.Error](err)
	return ok && (refusal.Code == protocol.RequestCodeNotSupported || refusal.Code == protocol.SystemError)
}

// paged reads a table that 5.x gives in pages and 4.x whole. It reports whether its
// version is another than held, and otherwise reads as little as it can.
func paged(held body.DataVersion, limit int, read func(header.Page) (version body.DataVersion, count int, total int32, err error)) (bool, error) {
	version, count, total, err := read(header.Page{Start: header.Some[int32](0), Size: header.Some[int32](1), DataVersion: header.Some("")})
	if err != nil || version == held {
		return false, err
	}
	for text := string(fastjson.Marshal(&version)); count < int(total); {
		before := count
		var now body.DataVersion
		now, count, total, err = read(header.Page{Start: header.Some(int32(count)), Size: header.Some[int32](pageSize), DataVersion: header.Some(text)})
		switch {
		case err != nil:
			return false, err
		case now != version || count == before:
			return false, errors.New("the table changed while it was being copied")
		case count > limit:
			return false, fmt.Errorf("the table has more than %d entries", limit)
		}
	}
	return true, nil
}

func (p peer) copyTopics(ctx context.Context) (changed bool, err error) {
	table := body.TopicTable{Topics: map[string]body.TopicConfig{}}
	changed, err = paged(p.Topics.Version(), 2*topics.MaxTopics, func(page header.Page) (body.DataVersion, int, int32, error) {
		var part body.TopicAndMappingTable
		var total header.TopicTotal
		fields, err := p.fetch(ctx, protocol.GetAllTopicConfig, &header.TopicPage{Page: page}, &part)
		maps.Copy(table.Topics, part.Topics)
		table.DataVersion = part.DataVersion
		err = errors.Join(err, header.Decode(fields, &total))
		return part.DataVersion, len(table.Topics), total.Total, err
	})
	if !changed {
		return false, err
	}
	return true, p.Topics.Replace(table)
}

func (p peer) copyGroups(ctx context.Context) error {
	table := body.GroupTable{Groups: map[string]body.GroupConfig{}, Forbidden: map[string]map[string]int32{}}
	changed, err := paged(p.Groups.Version(), 2*groups.MaxGroups, func(page header.Page) (body.DataVersion, int, int32, error) {
		var part body.GroupTable
		var total header.GroupTotal
		fields, err := p.fetch(ctx, protocol.GetAllSubscriptionGroupConfig, &header.GroupPage{Page: page}, &part)
		err = errors.Join(err, header.Decode(fields, &total))
		maps.Copy(table.Groups, part.Groups)
		maps.Copy(table.Forbidden, part.Forbidden)
		table.DataVersion = part.DataVersion
		return part.DataVersion, len(table.Groups), total.Total, err
	})
	if !changed {
		return err
	}
	return p.Groups.Replace(table)
}

func (p peer) copyModes(ctx context.Context) error {
	var table body.ModeTable
	if _, err := p.fetch(ctx, protocol.GetAllMessageRequestMode, nil, &table); err != nil {
		return unlessUnsupported(err)
	}
	return p.Modes.Replace(table)
}

func unlessUnsupported(err error) error {
	if isUnsupported(err) {
		return nil
	}
	return err
}

// standing is how far a broker had come at one time.
type standing struct {
	offsets body.OffsetTable
	delays  body.DelayOffsets
	timers  timer.Progress // without a checkpoint if it has none
	logEnd  int64          // read last; 0 if the broker does not say
}

func (p peer) progress(ctx context.Context) (*standing, error) {
	var got standing
	if _, err := p.fetch(ctx, protocol.GetAllConsumerOffset, nil, &got.offsets); err != nil {
		return nil, err
	}
	if _, err := p.fetch(ctx, protocol.GetAllDelayOffset, nil, &got.delays); err != nil {
		return nil, err
	}
	if resp, err := p.call(ctx, protocol.GetTimerCheckPoint, nil); err == nil {
		got.timers = timer.Progress{Checkpoint: resp.Body, Metrics: new(body.TimerMetrics)}
		if _, err := p.fetch(ctx, protocol.GetTimerMetrics, nil, got.timers.Metrics); err != nil {
			got.timers.Metrics = nil // no message depends on them
		}
	} else if !isUnsupported(err) {
		return nil, err
	}
	var status body.HAStatus
	_, err := p.fetch(ctx, protocol.GetBrokerHAStatus, nil, &status)
	got.logEnd = max(status.MasterEnd, status.Link.End)
	return &got, unlessUnsupported(err)
}
