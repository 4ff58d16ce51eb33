package dledger

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/namesrv/controller/internal/election"
)

// The suite's failover scenarios read what a real controller wrote. These tests are
// about the ways in which a log ends.

type file struct {
	base, index int64
	data        []byte
}

func (f *file) add(term int64, events ...string) *file {
	for _, event := range events {
		size := int32(len(event))
		h := entryHeader{Magic: entryMagic, Size: headerSize + size, Index: f.index, Term: term, Position: f.base + int64(len(f.data)), BodySize: size}
		f.data, _ = binary.Append(f.data, binary.BigEndian, h)
		f.data, f.index = append(f.data, event...), f.index+1
	}
	return f
}

func store(t *testing.T, committed int, files ...*file) string {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "data"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "checkpoint"), fmt.Appendf(nil, "endIndex=9\ncommittedIndex=%d\n", committed), 0o644))
	for _, f := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "data", fmt.Sprintf("%020d", f.base)), append(f.data, make([]byte, 100)...), 0o644))
	}
	return dir
}

func claim(id int) string {
	return fmt.Sprintf("\x00\x02"+`{"clusterName":"C","brokerName":"a","brokerAddress":"h:%d","newBrokerId":%[1]d,"registerCheckCode":"x"}`, id)
}

const (
	elect  = "\x00\x03" + `{"brokerName":"a","newMasterBrokerId":2,"newMasterElected":true}`
	depose = "\x00\x03" + `{"brokerName":"a","newMasterElected":false}`
	alter  = "\x00\x01" + `{"brokerName":"a","newSyncStateSet":[3,2,1]}`
	move   = "\x00\x06" + `{"brokerName":"a","brokerId":1,"brokerAddress":"new:1"}`
	clean  = "\x00\x05" + `{"brokerName":"a","brokerIdSetToClean":[3]}`
)

func TestTheLogSpansFilesAndEndsAtAnEarlierTerm(t *testing.T) {
	first := new(file).add(1, "", claim(1), claim(2), claim(2), claim(3), elect)
	first.data = append(first.data, 0xff, 0xff, 0xff, 0xff)
	second := (&file{base: 4096, index: first.index}).add(3, alter, move, clean).add(2, depose)
	log, err := Read(store(t, 8, first, second))
	require.NoError(t, err)
	assert.Equal(t, &Log{Term: 3, Index: 8, Groups: map[string]*election.Group{"a": {
		Cluster: "C", Name: "a", NextID: 4, Master: 2, Epoch: 1, InSync: []int64{1, 2}, SetEpoch: 2,
		Members: []election.Member{{ID: 1, Addr: "new:1", CheckCode: "x"}, {ID: 2, Addr: "h:2", CheckCode: "x"}},
	}}}, log)
}

func TestALogThatIsNotWholeIsRefused(t *testing.T) {
	for want, dir := range map[string]string{
		"says that 5 was committed": store(t, 5, new(file).add(1, claim(1))),
		"first entries are gone":    store(t, 0, &file{base: 4096}),
		"unknown kind 9":            store(t, 0, new(file).add(1, "\x00\x09{}")),
		"before 5.1.1":              store(t, 0, new(file).add(1, "\x00\x02"+`{"brokerName":"a","newBrokerId":1}`)),
		"entry 1: ":                 store(t, 0, new(file).add(1, claim(1), elect[:20])),
	} {
		_, err := Read(dir)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(new(file).add(1, "", claim(1), claim(2), elect, alter, move, clean, depose).data)
	f.Fuzz(func(t *testing.T, data []byte) {
		log := &Log{Index: -1, Groups: map[string]*election.Group{}}
		_, _ = log.read(bufio.NewReader(bytes.NewReader(data)), 0)
		require.LessOrEqual(t, (log.Index+1)*headerSize, int64(len(data)))
	})
}
