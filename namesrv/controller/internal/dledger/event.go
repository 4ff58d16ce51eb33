package dledger

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/goddard-mq/goddard/namesrv/controller/internal/election"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

// The kinds of event, as they have been since 5.1.1.
const (
	setAltered = 1
	idClaimed  = 2
	elected    = 3
	cleaned    = 5
	moved      = 6
)

// event has the members of every kind.
type event struct {
	Cluster   string  `fastjson:"clusterName"`
	Name      string  `fastjson:"brokerName"`
	Addr      string  `fastjson:"brokerAddress"`
	CheckCode string  `fastjson:"registerCheckCode"`
	NewID     int64   `fastjson:"newBrokerId"`
	ID        int64   `fastjson:"brokerId"`
	Elected   bool    `fastjson:"newMasterElected"`
	Master    int64   `fastjson:"newMasterBrokerId"`
	InSync    []int64 `fastjson:"newSyncStateSet"`
	Cleaned   []int64 `fastjson:"brokerIdSetToClean"`
}

// apply does to the groups what Java does, also where Goddard would decide otherwise.
func (l *Log) apply(data []byte) error {
	if len(data) == 0 { // a new leader's, or a read's
		return nil
	}
	if len(data) < 2 {
		return errors.New("it is no controller's event")
	}
	kind := binary.BigEndian.Uint16(data)
	if !slices.Contains([]uint16{setAltered, idClaimed, elected, cleaned, moved}, kind) {
		return fmt.Errorf("it is an event of unknown kind %d", kind)
	}
	var e event
	if err := fastjson.Unmarshal(data[2:], &e); err != nil {
		return err
	}
	if kind == idClaimed && e.CheckCode == "" {
		return errors.New("it gives an id without a check code, as releases before 5.1.1 did, whose logs can't be read")
	}
	g := l.Groups[e.Name]
	if g == nil && kind == idClaimed {
		g = &election.Group{Cluster: e.Cluster, Name: e.Name, NextID: body.FirstReplicaID}
		l.Groups[e.Name] = g
	}
	if g == nil {
		return nil
	}
	place := func(id int64) (int, bool) {
		return slices.BinarySearchFunc(g.Members, id, func(m election.Member, id int64) int { return cmp.Compare(m.ID, id) })
	}
	switch kind {
	case idClaimed:
		if i, taken := place(e.NewID); !taken {
			g.Members = slices.Insert(g.Members, i, election.Member{ID: e.NewID, Addr: e.Addr, CheckCode: e.CheckCode})
			g.NextID++
		}
	case moved:
		if i, found := place(e.ID); found {
			g.Members[i].Addr = e.Addr
		}
	case setAltered:
		g.InSync, g.SetEpoch = slices.Sorted(slices.Values(e.InSync)), g.SetEpoch+1
	case elected:
		g.Master, g.Epoch = 0, g.Epoch+1
		if e.Elected {
			g.Master, g.InSync, g.SetEpoch = e.Master, []int64{e.Master}, g.SetEpoch+1
		}
	case cleaned:
		g.Members = slices.DeleteFunc(g.Members, func(m election.Member) bool { return slices.Contains(e.Cleaned, m.ID) })
		g.InSync = slices.DeleteFunc(g.InSync, func(id int64) bool { return slices.Contains(e.Cleaned, id) })
		if len(e.Cleaned) == 0 || len(g.Members) == 0 || len(g.InSync) == 0 {
			delete(l.Groups, e.Name)
		}
	}
	return nil
}
