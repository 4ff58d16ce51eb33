// Package dledger has the formats of DLedger, the Raft variant with which a group of
// brokers shares one commit log: its entries, and the messages that its members exchange.
//
// A message is a remoting frame with no header fields and a JSON body. The formats are those
// of DLedger 0.1 to 0.3.2, which RocketMQ 4.5 to 5.5 ship. The members that only Goddard
// writes are marked, and Java passes over them.
package dledger

import (
	"strconv"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

// The request codes. Members never send ClientAppend, ClientGet or Pull.
const (
	GetMetadata        protocol.Code = 50000
	ClientAppend       protocol.Code = 50001
	ClientGet          protocol.Code = 50002
	RequestVote        protocol.Code = 51001
	SendHeartbeat      protocol.Code = 51002
	Pull               protocol.Code = 51003
	PushEntries        protocol.Code = 51004
	TransferLeadership protocol.Code = 51005
)

// Answered is the frame code of every reply. The outcome is the Code in its body.
const Answered protocol.Code = 200

// Code is the outcome of a request.
type Code int32

// The outcomes.
const (
	OK                   Code = 200
	NetworkError         Code = 302 // made by the caller, and never sent
	Unsupported          Code = 303
	UnknownGroup         Code = 400
	UnknownMember        Code = 401
	UnexpectedMember     Code = 402
	ExpiredTerm          Code = 403
	NotLeader            Code = 404
	NotFollower          Code = 405
	InconsistentState    Code = 406 // the logs differ
	InconsistentTerm     Code = 407
	InconsistentLeader   Code = 409
	UnexpectedArgument   Code = 411
	RepeatedPush         Code = 413
	DiskError            Code = 414
	DiskFull             Code = 415
	TermNotReady         Code = 416
	FallBehindTooMuch    Code = 417
	TakeLeadershipFailed Code = 418
	PushRequestIsFull    Code = 421
	InternalError        Code = 500
	TermChanged          Code = 501
	WaitQuorumAckTimeout Code = 502
	LeaderPendingFull    Code = 503
	LeaderTransferring   Code = 506
)

var codeNames = map[Code]string{
	OK: "SUCCESS", NetworkError: "NETWORK_ERROR", Unsupported: "UNSUPPORTED", UnknownGroup: "UNKNOWN_GROUP",
	UnknownMember: "UNKNOWN_MEMBER", UnexpectedMember: "UNEXPECTED_MEMBER", ExpiredTerm: "EXPIRED_TERM", NotLeader: "NOT_LEADER",
	NotFollower: "NOT_FOLLOWER", InconsistentState: "INCONSISTENT_STATE", InconsistentTerm: "INCONSISTENT_TERM",
	InconsistentLeader: "INCONSISTENT_LEADER", UnexpectedArgument: "UNEXPECTED_ARGUMENT", RepeatedPush: "REPEATED_PUSH",
	DiskError: "DISK_ERROR", DiskFull: "DISK_FULL", TermNotReady: "TERM_NOT_READY", FallBehindTooMuch: "FALL_BEHIND_TOO_MUCH",
	TakeLeadershipFailed: "TAKE_LEADERSHIP_FAILED", PushRequestIsFull: "PUSH_REQUEST_IS_FULL", InternalError: "INTERNAL_ERROR",
	TermChanged: "TERM_CHANGED", WaitQuorumAckTimeout: "WAIT_QUORUM_ACK_TIMEOUT", LeaderPendingFull: "LEADER_PENDING_FULL",
	LeaderTransferring: "LEADER_TRANSFERRING",
}

// String returns Java's name for the code, or its number.
func (c Code) String() string {
	if name, known := codeNames[c]; known {
		return name
	}
	return strconv.Itoa(int(c))
}

// Head is what every request and reply has. Java reads an absent code as OK and an
// absent term as -1, so neither is ever left out.
type Head struct {
	Group string `fastjson:"group,omitzero"`
	// From sent the request, and To received it. A reply names them as its request did, or not at all.
	From string `fastjson:"localId,omitzero"`
	To   string `fastjson:"remoteId,omitzero"`
	// Leader is the candidate in a Vote.
	Leader string `fastjson:"leaderId,omitzero"`
	Term   int64  `fastjson:"term"`
	Code   Code   `fastjson:"code"`
}

// SetDefaults implements [fastjson.Defaulter].
func (h *Head) SetDefaults() { h.Term, h.Code = -1, OK }

// A Vote asks for one.
type Vote struct {
	Head
	LastIndex int64 `fastjson:"ledgerEndIndex"`
	LastTerm  int64 `fastjson:"ledgerEndTerm"`
	// Start is where an empty ledger will begin, which is past 0 after an ordinary
	// commit log. Only Goddard writes it.
	Start int64 `fastjson:"ledgerStartPos,omitzero"`
}

// SetDefaults implements [fastjson.Defaulter].
func (v *Vote) SetDefaults() {
	v.Head.SetDefaults()
	v.LastIndex, v.LastTerm = -1, -1
}

// VoteResult is a voter's answer.
type VoteResult string

// The answers.
const (
	NoResult                  VoteResult = "UNKNOWN"
	Accept                    VoteResult = "ACCEPT"
	RejectUnknownLeader       VoteResult = "REJECT_UNKNOWN_LEADER"
	RejectUnexpectedLeader    VoteResult = "REJECT_UNEXPECTED_LEADER"
	RejectExpiredVoteTerm     VoteResult = "REJECT_EXPIRED_VOTE_TERM"
	RejectAlreadyVoted        VoteResult = "REJECT_ALREADY_VOTED"
	RejectAlreadyHasLeader    VoteResult = "REJECT_ALREADY_HAS_LEADER"
	RejectTermNotReady        VoteResult = "REJECT_TERM_NOT_READY"
	RejectTermSmallThanLedger VoteResult = "REJECT_TERM_SMALL_THAN_LEDGER"
	RejectExpiredLedgerTerm   VoteResult = "REJECT_EXPIRED_LEDGER_TERM"
	RejectSmallLedgerEndIndex VoteResult = "REJECT_SMALL_LEDGER_END_INDEX"
	RejectTakingLeadership    VoteResult = "REJECT_TAKING_LEADERSHIP"
)

// IsKnown reports whether r is one of the answers that a member gives, which NoResult is not.
func (r VoteResult) IsKnown() bool {
	switch r {
	case Accept, RejectUnknownLeader, RejectUnexpectedLeader, RejectExpiredVoteTerm, RejectAlreadyVoted,
		RejectAlreadyHasLeader, RejectTermNotReady, RejectTermSmallThanLedger, RejectExpiredLedgerTerm,
		RejectSmallLedgerEndIndex, RejectTakingLeadership:
		return true
	default:
		return false
	}
}

// A VoteReply has the voter's term.
type VoteReply struct {
	Head
	Result VoteResult `fastjson:"voteResult"`
}

// A Heartbeat says that its sender leads in its term, and nothing about the log.
type Heartbeat struct {
	Head
	// BrokerAddr is where the leader serves clients. Only Goddard writes it.
	BrokerAddr string `fastjson:"brokerAddr,omitzero"`
}

// A HeartbeatReply has a term only with ExpiredTerm. Only Goddard writes the other
// members, and only to Goddard.
type HeartbeatReply struct {
	Head
	BrokerAddr string `fastjson:"brokerAddr,omitzero"`
	// CanLead says that the follower would accept a Transfer.
	CanLead bool `fastjson:"canLead,omitzero"`
}

// A Transfer asks a leader to hand over. The leader passes it on to the successor, with
// its last index. The reply is a Head.
type Transfer struct {
	Head
	Old       string `fastjson:"transferId,omitzero"`
	Successor string `fastjson:"transfereeId,omitzero"`
	LastIndex int64  `fastjson:"takeLeadershipLedgerIndex"`
}

// A MetadataReply answers a Head.
type MetadataReply struct {
	Head
	Peers map[string]string `fastjson:"peers,omitzero"` // addresses by id
}

// Request returns the frame of a request other than a Push.
func Request(code protocol.Code, message any) *protocol.Frame {
	return protocol.NewRequest(code, nil, fastjson.Marshal(message))
}

// Reply returns the frame of a reply.
func Reply(message any) *protocol.Frame {
	return protocol.NewResponse(Answered, nil, fastjson.Marshal(message))
}
