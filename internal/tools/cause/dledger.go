package cause

import "fmt"

// Elected is a DLedger group that replaced a leader which had not handed over.
func Elected(group, winner string, term int64, length string) Cause {
	return worded(Election, fmt.Sprintf("DLedger group %s had no leader for up to %s, and elected %s in term %d", group, length, winner, term),
		"Look at the former leader's log for a stop, a crash or a long pause, and at the network between the members. "+
			"A Java leader does not hand over when it stops. Sends fail until clients have the route to the new leader.")
}

// Leaderless is a DLedger group whose election does not end.
func Leaderless(group, length string) Cause {
	return worded(NoLeader, "DLedger group "+group+" has had no leader for at least "+length,
		"Check that a majority of the members run, reach each other's ports, and have the same dLegerGroup and dLegerPeers. "+
			"The replies to the votes say why they are refused. If the capture is from one member's host, the others may have a leader without it.")
}

// RefusingFollower is a member that does not take its leader's entries.
func RefusingFollower(member, group string) Cause {
	return worded(RefusedPushes, "Member "+member+" of DLedger group "+group+" keeps refusing its leader's pushes",
		"Look at that member's log. INCONSISTENT_STATE again and again often means that its mappedFileSizeCommitLog is not the leader's, "+
			"and DISK_FULL that it needs room. Until it takes entries, it does not count towards the majority that a send needs.")
}
