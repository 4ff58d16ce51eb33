package body

// The keys that a member of a DLedger group adds to its runtime figures. Only Goddard writes them.
const (
	DLedgerSelfID         = "dLedgerSelfId"
	DLedgerRole           = "dLedgerRole" // leader, follower or candidate
	DLedgerTerm           = "dLedgerTerm"
	DLedgerLeaderID       = "dLedgerLeaderId" // empty if the member knows of none
	DLedgerEndIndex       = "dLedgerEndIndex"
	DLedgerCommittedIndex = "dLedgerCommittedIndex"
	DLedgerRefilling      = "dLedgerRefilling"

	// A leader has these for each other member, whose id ends the key. It gives
	// the lag only of one that is replicating.
	DLedgerReplicating = "dLedgerReplicating_"
	DLedgerLagEntries  = "dLedgerLagEntries_"
	DLedgerLagBytes    = "dLedgerLagBytes_"
)
