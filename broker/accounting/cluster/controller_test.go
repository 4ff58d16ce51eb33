package cluster

// Controller mode: its settings, its episodes, and what the operator asks the controllers.

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

func controllerMode() mode {
	return mode{
		choose: (*world).chooseControllerGroup, episodes: controllerEpisodes(), brokerFaults: []fault{(*actor).failDisk},
		findGap: (*actor).findGapInSyncSet, elect: (*actor).electMaster, masterLimit: 15 * time.Second, slaveLimit: 20 * time.Second,
	}
}

func controllerEpisodes() []choice[episode] {
	return []choice[episode]{
		{5, episode{"the master fails", (*actor).loseMaster}},
		{2, episode{"a slave fails", (*actor).loseSlave}},
		{3, episode{"the master is cut off from all but its clients", (*actor).strandMaster}},
		{2, episode{"a disk dies", (*actor).loseDisk}},
		{2, episode{"the operator elects a master", (*actor).electMaster}},
		{2, episode{"a broker returns with less", (*actor).loseStore}},
		{3, episode{"a restored broker starts first", (*actor).restoreAndStartFirst}},
		{1, episode{"the controllers lose their stores", (*actor).wipeControllers}},
		{1, episode{"every controller is down", (*actor).loseControllers}},
		{1, episode{"everything loses power", (*actor).blackOut}},
		{6, episode{"a storm", (*actor).storm}},
	}
}

func (w *world) chooseControllerGroup() {
	for id := byte(1); id <= 3; id++ {
		w.quorum = append(w.quorum, newMachine(fmt.Sprint("c", id), 0, id, 9878, (*actor).prepareController))
	}
	w.chooseBrokers(pick[byte](w, 2, 2, 3))
	w.allAck, w.minInSync, w.patience = !w.oneIn(3), 1, 10*time.Second
	if w.oneIn(6) || len(w.brokers) == 3 && w.oneIn(3) {
		w.minInSync = 2
	}
	w.settings["enableControllerMode"], w.settings["controllerAddr"] = "true", strings.Join(addrsOf(w.quorum), ";")
	w.set(!w.allAck, "allAckInSyncStateSet", "false")
	w.set(w.minInSync > 1, "minInSyncReplicas", strconv.Itoa(w.minInSync))
	if !w.oneIn(4) {
		w.patience = 4 * time.Second
		w.set(true, "controllerHeartBeatTimeoutMills", millis(w.patience))
		w.set(true, "haMaxTimeSlaveNotCatchup", "6000")
		w.set(true, "haSendHeartbeatInterval", "2000")
		w.set(true, "haHousekeepingInterval", "8000")
	}
}

// askQuorum sends a request to each controller in turn, until one grants it.
func (a *actor) askQuorum(req *protocol.Frame) (r answer) {
	for _, m := range a.quorum {
		if r = a.call(a.operator, m.addr, req, time.Second); r.ok() {
			break
		}
	}
	return r
}

func (a *actor) replicas() body.Replicas {
	var data body.SyncStateData
	if r := a.askQuorum(request(protocol.ControllerGetSyncStateData, nil, []string{brokerName})); r.ok() {
		a.decodeBody(r, &data)
	}
	return data.Groups[brokerName]
}

// findGapInSyncSet wants the controller to have every broker alive and in sync.
func (a *actor) findGapInSyncSet() string {
	before := a.replicas()
	alive := slices.DeleteFunc(slices.Clone(before.InSync), func(r body.Replica) bool { return !r.Alive })
	if before.MasterID == 0 || len(alive) != len(a.brokers) || len(before.InSync) != len(alive) {
		return fmt.Sprintf("the controller has %+v", before)
	}
	if master := a.lookUp(a.operator, "TBW102").master(); master != before.MasterAddr {
		return fmt.Sprintf("the name server has the master %q, and the controller %q", master, before.MasterAddr)
	}
	since, end := time.Now(), a.logEndOf(before.MasterAddr)
	a.sleep(200 * time.Millisecond)
	for _, m := range a.brokers {
		if own := a.logEndOf(m.addr); own < end || own < 0 {
			return fmt.Sprintf("the log of %v ends at %d, and the master's at %d", m, own, end)
		}
	}
	if after := a.replicas(); after.MasterEpoch != before.MasterEpoch || after.SyncStateSetEpoch != before.SyncStateSetEpoch {
		return "the in-sync set keeps changing"
	}
	a.whole = append(a.whole, since)
	return ""
}

// logEndOf returns -1 if the broker does not say.
func (a *actor) logEndOf(addr string) int64 {
	r := a.ask(a.operator, addr, protocol.GetBrokerEpochCache, nil, nil)
	if !r.ok() {
		return -1
	}
	var epochs body.EpochCache
	a.decodeBody(r, &epochs)
	return epochs.MaxOffset
}

// loseControllers wants a master that has its slaves to serve on, however long no controller answers.
func (a *actor) loseControllers() {
	var mends []func()
	for _, m := range a.quorum {
		mends = append(mends, a.anyLoss()(a, m))
	}
	a.sleep(a.patience + a.upTo(a.patience))
	a.awaitSends(time.Second, "the controllers failed, which must not stop them")
	for _, mend := range mends {
		mend()
	}
}

func (a *actor) electMaster() { a.electOneOf(a.replicas().InSync) }

func (a *actor) electOneOf(members []body.Replica) {
	if len(members) > 0 {
		chosen := pick(a.world, members...)
		h := &header.ElectMaster{BrokerGroup: header.BrokerGroup{ClusterName: clusterName, BrokerName: brokerName}, BrokerID: chosen.ID, Designate: true}
		a.logf("operator: ELECTS %s", a.nameOf(chosen.Addr))
		a.logf("operator: the election: %v", a.askQuorum(request(protocol.ControllerElectMaster, h, nil)))
	}
}
