package oracle

import (
	"fmt"
	"strings"
)

// MemberID returns the id of a DLedger group's member by its index.
func MemberID(index int) string { return fmt.Sprint("n", index) }

// DLedgerGroup returns the settings that make a broker the member self of a DLedger group.
// addrs are the members' DLedger ports. A broker in this mode opens no replication port, so
// each may use its Port+1. Java binds that port on every interface.
func DLedgerGroup(name string, addrs []string, self int) Settings {
	peers := make([]string, len(addrs))
	for i, addr := range addrs {
		peers[i] = MemberID(i) + "-" + addr
	}
	return Settings{
		"brokerName": name, "enableDLegerCommitLog": "true",
		"dLegerGroup": name, "dLegerPeers": strings.Join(peers, ";"), "dLegerSelfId": MemberID(self),
	}
}
