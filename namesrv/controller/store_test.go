package controller_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/namesrv/controller"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

func leaderExport(groups int) []byte {
	items := make([]string, groups)
	for i := range items {
		items[i] = fmt.Sprintf(`{"cluster":"C","name":"g%d","nextId":2,"members":[{"id":1,"addr":"h:1"}],"master":1,"epoch":4,"inSync":[1],"inSyncEpoch":9}`, i)
	}
	return []byte(`{"format":1,"source":"leader","quorum":"old","groups":[` + strings.Join(items, ",") + `]}`)
}

func importGroups(r *rig, groups int, members ...int) {
	for _, i := range members {
		_, err := controller.Import(r.config(i), map[string][]byte{"leader.json": leaderExport(groups)}, false)
		require.NoError(r, err)
	}
}

// exportOf changes the port, since an export makes sure on the real network that it is free.
func exportOf(r *rig, i int) []byte {
	cfg := r.config(i)
	cfg.Members[i].Addr = "127.0.0.1:0"
	text, err := controller.ExportStore(cfg)
	require.NoError(r, err)
	return text
}

func groupsIn(r *rig, i int) []json.RawMessage {
	var export struct{ Groups []json.RawMessage }
	require.NoError(r, json.Unmarshal(exportOf(r, i), &export))
	return export.Groups
}

func TestAJavaStoreIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"dledger-n0", "dledger-other", "raft_meta"} {
		run(t, 1, func(r *rig) {
			root := r.config(0).StorePath
			require.NoError(r, os.MkdirAll(filepath.Join(root, name), 0o755))
			assert.ErrorContains(r, r.tryStart(0), "Java controller's store")
			_, err := controller.Import(r.config(0), map[string][]byte{"x": leaderExport(1)}, false)
			assert.ErrorContains(r, err, "Java controller's store")
			entries, _ := os.ReadDir(root)
			assert.Len(r, entries, 1)
		})
	}
}

func TestAStoreThatCannotBeTrustedStopsTheStart(t *testing.T) {
	t.Parallel()
	edit := func(name string, change func([]byte) []byte) func(*rig) {
		return func(r *rig) {
			path := filepath.Join(r.dir, "0", "goddard", name)
			data, err := os.ReadFile(path)
			require.NoError(r, err)
			require.NoError(r, os.WriteFile(path, change(data), 0o600))
		}
	}
	replace := func(name, old, with string) func(*rig) {
		return edit(name, func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(old), []byte(with)) })
	}
	for want, harm := range map[string]func(*rig){
		"has format 2":             replace("identity.json", `"format":1`, `"format":2`),
		"identity.json is damaged": replace("identity.json", `{`, ``),
		"log entry 2 is damaged":   replace("raft.db", `"epoch":4`, `"epoch":3`),
		"raft.db is empty":         edit("raft.db", func([]byte) []byte { return nil }),
		"invalid database":         edit("raft.db", func(data []byte) []byte { return make([]byte, len(data)) }),
		"raft.db is damaged":       edit("raft.db", func(data []byte) []byte { return data[:2*os.Getpagesize()] }),
		"raft.db: no such file":    func(r *rig) { _ = os.Remove(filepath.Join(r.dir, "0", "goddard", "raft.db")) },
		`of group "q"`:             func(r *rig) { r.extra["controllerDLegerGroup"] = "other" },
		"to change members":        func(r *rig) { r.extra["controllerDLegerPeers"] = "n0-" + addrOf(0) + ";n1-" + addrOf(1) },
	} {
		run(t, 1, func(r *rig) {
			importGroups(r, 1, 0)
			harm(r)
			assert.ErrorContains(r, r.tryStart(0), want)
		})
	}
}

func TestAQuorumIsReplacedFromAMajorityOfItsStores(t *testing.T) {
	t.Parallel()
	run(t, 3, func(r *rig) {
		r.start(0, 1, 2)
		r.formGroup(1, 2, 3)
		r.stop(0)
		r.ok(protocol.ControllerElectMaster, &header.ElectMaster{BrokerGroup: group(), BrokerID: 2, Designate: true}, nil)
		busy := r.config(1)
		busy.Members[1].Addr = "127.0.0.1:0"
		_, err := controller.ExportStore(busy)
		assert.ErrorContains(r, err, "in use by a running controller")
		r.stopAll()
		behind, ahead := exportOf(r, 0), exportOf(r, 2)

		r.dir, r.servers = r.TempDir(), r.servers[:1]
		_, err = controller.Import(r.config(0), map[string][]byte{"a": behind}, false)
		assert.ErrorIs(r, err, controller.ErrMinority)
		_, err = controller.Import(r.config(0), map[string][]byte{"a": behind, "b": behind}, false)
		assert.ErrorContains(r, err, "the same member")
		_, err = controller.Import(r.config(0), map[string][]byte{"a": behind, "b": leaderExport(1)}, false)
		assert.ErrorContains(r, err, "different quorums")
		summary, err := controller.Import(r.config(0), map[string][]byte{"a": behind, "b": ahead}, false)
		require.NoError(r, err)
		assert.Contains(r, summary, "a: brokers [1 2 3], master 2 in epoch 2")
		_, err = controller.Import(r.config(0), map[string][]byte{"a": behind}, true)
		assert.ErrorContains(r, err, "holds a controller's store already")

		r.start(0)
		time.Sleep(time.Minute)
		assert.Equal(r, "master 2@2, in sync [2]@3", r.state())
		assert.Equal(r, "4", r.ok(protocol.ControllerGetNextBrokerID, new(group()), nil).Fields.Get("nextBrokerId"))
	})
}

func TestMembersOfDifferentImportsFormNoQuorum(t *testing.T) {
	t.Parallel()
	run(t, 2, func(r *rig) {
		importGroups(r, 1, 0)
		importGroups(r, 2, 1)
		r.start(0, 1)
		time.Sleep(20 * time.Second)
		for i := range 2 {
			assert.Empty(r, r.callAt(i, protocol.ControllerGetMetadataInfo, nil, nil).Fields.Get("controllerLeaderId"))
		}
	})
}
