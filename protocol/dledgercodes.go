package protocol

import (
	"maps"
	"slices"
)

// dledgerNames has the requests of package dledger. They go only to a DLedger member's own
// port, so they are not among [RequestCodes]. Each name is Java's, after a prefix.
var dledgerNames = map[Code]string{
	50000: "DLEDGER_METADATA",
	50001: "DLEDGER_APPEND",
	50002: "DLEDGER_GET",
	51001: "DLEDGER_VOTE",
	51002: "DLEDGER_HEART_BEAT",
	51003: "DLEDGER_PULL",
	51004: "DLEDGER_PUSH",
	51005: "DLEDGER_LEADERSHIP_TRANSFER",
}

// IsDLedger reports whether a request code is DLedger's.
func (c Code) IsDLedger() bool { return c >= 50000 && dledgerNames[c] != "" }

// DLedgerCodes lists DLedger's request codes, in order.
func DLedgerCodes() []Code { return slices.Sorted(maps.Keys(dledgerNames)) }
