package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/namesrv/controller/internal/dledger"
	"github.com/goddard-mq/goddard/namesrv/controller/internal/election"
	"github.com/goddard-mq/goddard/namesrv/controller/internal/quorum"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const exportFormat = 1

// The sources of an export. Terms and indexes compare only within one.
const (
	fromDLedger = "dledger"
	fromGoddard = "goddard"
	fromLeader  = "leader"
)

// An export is a quorum's state as one member had it, in the file that carries it over.
type export struct {
	Format int    `json:"format"`
	Source string `json:"source"`
	Quorum string `json:"quorum"`
	// The rest say where in the quorum's history a store stood. A leader gives none.
	Members []string          `json:"members,omitempty"`
	Member  string            `json:"member,omitempty"`
	Term    int64             `json:"term,omitempty"`
	Index   int64             `json:"index,omitempty"`
	Groups  []*election.Group `json:"groups"`
}

func (e export) encode(groups map[string]*election.Group) ([]byte, error) {
	e.Format, e.Groups = exportFormat, []*election.Group{}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		g := groups[name]
		// Java goes on naming a master whose id has been cleaned away.
		g.InSync = slices.DeleteFunc(g.InSync, func(id int64) bool { return !g.Has(id) })
		if g.Master != 0 && !slices.Contains(g.InSync, g.Master) {
			g.Master, g.Epoch = 0, g.Epoch+1
		}
		e.Groups = append(e.Groups, g)
	}
	text, err := json.MarshalIndent(e, "", "  ")
	return append(text, '\n'), err
}

// ExportStore returns, for Import, the state in the store of the stopped controller
// that ran on cfg: one of Java's on DLedger, or one of Goddard's.
func ExportStore(cfg *conf.Controller) ([]byte, error) {
	// DLedger locks nothing, so this is the only sign of a running member.
	if l, err := net.Listen("tcp", cfg.ListenAddr()); errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is in use: stop the controller first, or its state could change after the export", cfg.ListenAddr())
	} else if err == nil {
		_ = l.Close()
	}
	exists := func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	}
	switch dir := dledger.Dir(cfg.StorePath, cfg.Self); {
	case exists(dir):
		log, err := dledger.Read(dir)
		if err != nil {
			return nil, err
		}
		members := slices.Sorted(maps.Keys(quorumConfig(cfg).Addrs))
		return export{Source: fromDLedger, Quorum: cfg.Group, Members: members, Member: cfg.Self, Term: log.Term, Index: log.Index}.encode(log.Groups)
	case exists(filepath.Join(cfg.StorePath, "raft_meta")):
		return nil, fmt.Errorf("%s is a JRaft store, which only Java can read: export from its running leader, as docs/guides/replacing-controllers.md says", cfg.StorePath)
	case quorum.Exists(cfg.StorePath):
		c, err := quorum.Read(cfg.StorePath)
		if err != nil {
			return nil, err
		}
		return export{Source: fromGoddard, Quorum: c.Group, Members: c.Members, Member: c.Self, Term: int64(c.Term), Index: int64(c.Index)}.encode(c.Table.Groups)
	}
	return nil, fmt.Errorf("%s holds no store of member %q: check controllerStorePath", cfg.StorePath, cfg.Self)
}

// ErrBrokersAlive means that a leader's state could still change after its export.
var ErrBrokersAlive = errors.New("brokers still reach this quorum, so its state could change after the export")

// ExportLeader returns, for Import, what the leader of the running quorum at addr says
// of some groups. A controller can't list its groups, nor name their clusters, so
// clusters gives the cluster of each broker name; names that it doesn't know are left
// out. If the error is ErrBrokersAlive, the state is returned too.
func ExportLeader(ctx context.Context, client *remoting.Client, addr string, clusters map[string]string) ([]byte, error) {
	call := func(code protocol.Code, fields protocol.Fields, content []byte, into header.Header) (*protocol.Frame, error) {
		resp, err := client.Call(ctx, addr, protocol.NewRequest(code, fields, content))
		if err == nil {
			err = resp.Err()
		}
		if err == nil && into != nil {
			err = header.Decode(resp.Fields, into)
		}
		if err != nil {
			return nil, fmt.Errorf("ask the controller at %s: %w", addr, err)
		}
		return resp, nil
	}
	var metadata header.ControllerMetadata
	if _, err := call(protocol.ControllerGetMetadataInfo, nil, nil, &metadata); err != nil {
		return nil, err
	}
	// The address that it gives for the leader is its own word, and is not dialled.
	if !metadata.IsLeader {
		return nil, fmt.Errorf("%s is not the leader, which is at %.200q", addr, cmp.Or(metadata.LeaderAddr, "no member yet"))
	}
	resp, err := call(protocol.ControllerGetSyncStateData, nil, fastjson.Marshal(slices.Sorted(maps.Keys(clusters))), nil)
	if err != nil {
		return nil, err
	}
	var data body.SyncStateData
	if err := fastjson.Unmarshal(resp.Body, &data); err != nil {
		return nil, fmt.Errorf("the reply of %s: %w", addr, err)
	}
	groups, alive := map[string]*election.Group{}, false
	for name, r := range data.Groups {
		var next header.NextBrokerIDReply
		if _, err := call(protocol.ControllerGetNextBrokerID, header.Encode(&header.BrokerGroup{ClusterName: clusters[name], BrokerName: name}), nil, &next); err != nil {
			return nil, err
		}
		g := &election.Group{Cluster: clusters[name], Name: name, NextID: next.NextBrokerID, Master: r.MasterID, Epoch: r.MasterEpoch, SetEpoch: r.SyncStateSetEpoch}
		for i, replica := range slices.Concat(r.InSync, r.NotInSync) {
			g.Members, alive = append(g.Members, election.Member{ID: replica.ID, Addr: replica.Addr}), alive || replica.Alive
			if i < len(r.InSync) {
				g.InSync = append(g.InSync, replica.ID)
			}
		}
		slices.Sort(g.InSync)
		slices.SortFunc(g.Members, func(a, b election.Member) int { return cmp.Compare(a.ID, b.ID) })
		groups[name] = g
	}
	text, err := export{Source: fromLeader, Quorum: metadata.Group}.encode(groups)
	if err == nil && alive {
		err = ErrBrokersAlive
	}
	return text, err
}
