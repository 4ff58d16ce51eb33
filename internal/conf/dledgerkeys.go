package conf

import (
	"cmp"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// DLedger holds the settings of a group that elects its own master.
type DLedger struct {
	Enabled     bool
	Group, Self string
	Members     []QuorumMember
	Preferred   []string
	// StorePath moves the data files. See DataDirs.
	StorePath string

	peers string
}

func (b *Broker) dledgerKeys() table {
	d := &b.DLedger
	return slices.Concat(
		table{
			honour("enableDLegerCommitLog", boolean(&d.Enabled), "false",
				"Make this broker a member of a [DLedger group](dledger.md), which elects its own master.").risky(always),
			honour("dLegerGroup", optionalText(&d.Group), "", "The name of the DLedger group. It must be the same on every member.").risky(always),
			honour("dLegerPeers", optionalText(&d.peers), "",
				"Every member of the DLedger group, as `id-host:port;id-host:port`. It must be the same on every member. Each listens on its own port.").risky(always),
			honour("dLegerSelfId", optionalText(&d.Self), "",
				"This broker's id in `dLegerPeers`: one character and a number, such as `n0`. As a follower it registers with that number plus 1 as its `brokerId`.").risky(always),
			honour("preferredLeaderId", list(&d.Preferred, "ids of members, separated by ';'", anyText), "",
				"The members of the DLedger group that should lead whenever one of them can, separated by `;`."),
			derive("storePathDLedgerCommitLog", optionalText(&d.StorePath), "`dledger-ID/data` in the store",
				"The directory of DLedger's data files, or several separated by commas.").risky(always),
		},
		unneededKeys("DLedger's batches, since Goddard's leader always sends them and its follower takes either form", `
			enableBatchPush isEnableBatchPush`),
	)
}

// resolveDLedger runs only in that mode, since Java looks at no such key otherwise.
func (b *Broker) resolveDLedger(l *loader) {
	d := &b.DLedger
	for _, key := range [][2]string{{"dLegerGroup", d.Group}, {"dLegerPeers", d.peers}, {"dLegerSelfId", d.Self}} {
		if key[1] == "" {
			l.fail(l.where("enableDLegerCommitLog"), "enableDLegerCommitLog needs %s, as in dLegerGroup=broker-a, "+
				"dLegerPeers=n0-10.0.0.1:40911;n1-10.0.0.2:40911;n2-10.0.0.3:40911 and dLegerSelfId=n0", key[0])
			return
		}
	}
	if !d.resolveMembers(l) {
		return
	}
	if d.AddrOf(d.Self) == "" {
		l.fail(l.where("dLegerSelfId"), "dLegerSelfId=%s is not in dLegerPeers, which has %s", quote(d.Self), strings.Join(d.IDs(), ", "))
		return
	}
	b.BrokerID = BrokerIDOf(d.Self)
	if port := d.Port(); b.ListenPort != 0 && (port == b.ListenPort || port == b.ListenPort-2) {
		l.fail(l.where("dLegerPeers"), "dLegerPeers gives this member port %d, which listenPort=%d takes for clients", port, b.ListenPort)
	}
	for _, id := range d.Preferred {
		if d.AddrOf(id) == "" { // Java only warns too, so such files are in use
			l.note(slog.LevelWarn, l.where("preferredLeaderId"), "preferredLeaderId has %s, which is not in dLegerPeers and has no effect", quote(id))
		}
	}
	if len(d.Members) == 2 {
		l.note(slog.LevelWarn, l.where("dLegerPeers"), "a DLedger group of two takes no sends while either member is down: use three")
	}
	if b.EnableSlaveActingMaster {
		l.note(slog.LevelWarn, l.where("enableSlaveActingMaster"), "enableSlaveActingMaster has no effect in a DLedger group, which elects a master instead")
		b.EnableSlaveActingMaster = false
	}
	ordinary := strings.Split(commitLogPath(b.StorePathRootDir, b.StorePathCommitLog), ",")
	for _, dir := range d.DataDirs() {
		if slices.ContainsFunc(ordinary, func(other string) bool { return filepath.Clean(other) == filepath.Clean(dir) }) {
			l.fail(l.where("storePathDLedgerCommitLog"), "storePathDLedgerCommitLog has %s, which is the directory of the ordinary commit log: give the ledger its own", quote(dir))
		}
	}
}

// resolveMembers splits each peer at its first dash, so a host's name may have more.
func (d *DLedger) resolveMembers(l *loader) bool {
	fail := func(format string, args ...any) bool {
		l.fail(l.where("dLegerPeers"), "dLegerPeers: "+format, args...)
		return false
	}
	peers := items(d.peers)
	if len(peers) > maxQuorum {
		return fail("it has %d members, and the limit is %d", len(peers), maxQuorum)
	}
	for _, peer := range peers {
		var addr []string
		id, rest, hasDash := strings.Cut(peer, "-")
		id = strings.TrimSpace(id)
		switch {
		case !hasDash || !addresses(&addr).set(rest) || len(addr) != 1:
			return fail("%s is not id-host:port, as in n0-10.0.0.1:40911, with ';' between members", quote(peer))
		case BrokerIDOf(id) == 0:
			return fail("the id %s is not one character and a number, such as n0", quote(id))
		}
		for _, other := range d.Members {
			if BrokerIDOf(other.ID) == BrokerIDOf(id) || other.Addr == addr[0] {
				return fail("%s repeats the number or the address of %s", quote(peer), other.ID)
			}
		}
		d.Members = append(d.Members, QuorumMember{id, addr[0]})
	}
	return true
}

// BrokerIDOf returns the id under which a member of a DLedger group registers while it follows,
// or 0 if that is not the id of a member.
func BrokerIDOf(member string) int64 {
	if member == "" || !madeOf(member[:1], "_") {
		return 0
	}
	number, err := strconv.ParseUint(member[1:], 10, 30)
	if err != nil {
		return 0
	}
	return int64(number) + 1
}

// IDs returns those of the members, in the order of their numbers.
func (d *DLedger) IDs() (ids []string) {
	for _, member := range d.Members {
		ids = append(ids, member.ID)
	}
	slices.SortFunc(ids, func(a, b string) int { return cmp.Compare(BrokerIDOf(a), BrokerIDOf(b)) })
	return ids
}

// Others returns the members but for this broker.
func (d *DLedger) Others() []QuorumMember {
	return slices.DeleteFunc(slices.Clone(d.Members), func(m QuorumMember) bool { return m.ID == d.Self })
}

// AddrOf returns a member's address, or "" if there is no such member.
func (d *DLedger) AddrOf(id string) string {
	for _, member := range d.Members {
		if member.ID == id {
			return member.Addr
		}
	}
	return ""
}

// Port returns the port on which this member listens.
func (d *DLedger) Port() int {
	_, digits, _ := net.SplitHostPort(d.AddrOf(d.Self)) // it has been checked
	port, _ := strconv.Atoi(digits)
	return port
}

// DataDirs returns the directories that storePathDLedgerCommitLog names, if any.
func (d *DLedger) DataDirs() (dirs []string) {
	for dir := range strings.SplitSeq(d.StorePath, ",") {
		if dir = strings.TrimSpace(dir); dir != "" {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// ElectsMaster reports whether an election decides the broker's role, and not its config file.
func (r *Replication) ElectsMaster() bool { return r.EnableControllerMode || r.DLedger.Enabled }
