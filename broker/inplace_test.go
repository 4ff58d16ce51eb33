package broker

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// changeEveryTable makes one change of each kind, with names of the round's own.
func (r *rig) changeEveryTable(round int) {
	name, doomed := fmt.Sprint("kept", round), fmt.Sprint("doomed", round)
	for _, name := range []string{name, doomed} {
		r.send(name, "m")
		require.NoError(r.t, r.createTopic(name).Err())
		require.NoError(r.t, r.groups.AutoCreate(name))
		require.NoError(r.t, r.groups.SetReadable(name, "other", false))
		require.NoError(r.t, r.modes.Set(body.ModeSetting{Topic: "shared", Group: name, Mode: body.ModePop}))
		r.resumeOffset(name)
	}
	require.NoError(r.t, r.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: doomed}, nil).Err())
	require.NoError(r.t, r.groups.Delete(doomed))
	time.Sleep(mirrorPeriod)
}

func (r *rig) tablesAsText() string {
	return fmt.Sprintf("%s\n%s\n%s", fastjson.Marshal(r.topics.All()), fastjson.Marshal(r.groups.All()), fastjson.Marshal(r.modes.All()))
}

func TestNoKindOfChangeWritesAWholeTableOnAMasterOrItsSlave(t *testing.T) {
	withPair(t, nil, func(t *testing.T, p *pair) {
		p.master.changeEveryTable(0) // a run's first change does
		var wholeFiles atomic.Int64
		for _, r := range []*rig{p.master, p.slave} {
			r.disk.Inject(func(op crashfs.Op, path string) error {
				whole := []string{"topics.json.tmp", "subscriptionGroup.json.tmp", "messageRequestMode.json.tmp", "readers.log.tmp"}
				if op == crashfs.OpCreate && slices.Contains(whole, filepath.Base(path)) {
					wholeFiles.Add(1)
				}
				return nil
			})
		}
		for round := range 3 {
			p.master.changeEveryTable(1 + round)
		}
		assert.Zero(t, wholeFiles.Load())

		want := p.master.tablesAsText()
		assert.Contains(t, want, "kept3")
		assert.Equal(t, want, p.slave.tablesAsText())
		deleted := offsets.Key{Topic: "doomed3", Group: "g"}
		reader, _ := p.master.progress.Export(deleted)
		require.NotEmpty(t, reader.Stale)
		require.NoError(t, p.slave.Close())
		p.master.restartOn(p.master.disk.Crash())
		assert.Equal(t, want, p.master.tablesAsText())
		again, _ := p.master.progress.Export(deleted)
		assert.Equal(t, reader, again)
	})
}
