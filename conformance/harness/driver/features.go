package driver

// The operations of the message features.
const (
	OpTransact Op = "transact" // Messages, Outcome → Receipt
	OpRequest  Op = "request"  // Messages → Messages, which is the reply
	OpRecall   Op = "recall"   // Topic, Key; only from Java's 5.x client
)

// An Outcome is what a producer says of a transaction.
type Outcome string

// The outcomes.
const (
	Commit   Outcome = "commit"
	Rollback Outcome = "rollback"
	Unknown  Outcome = "unknown"
)

// Poison is the tag of the messages that [Features.Failures] and [Features.Hangs] apply to.
const Poison = "poison"

// Features are the options of the message features.
type Features struct {
	Namespace string `json:"namespace,omitempty"`
	Trace     bool   `json:"trace,omitempty"`
	// HeartbeatMillis is how often Java's client sends one: 30 s unless set.
	HeartbeatMillis int `json:"heartbeatMillis,omitempty"`
	// HeartbeatV2 needs Java's 5.x client.
	HeartbeatV2 bool `json:"heartbeatV2,omitempty"`

	// Check makes a producer transactional, and is its answer to every check.
	// OpTake then gives the messages that it was asked about.
	Check Outcome `json:"check,omitempty"`

	// The rest are for a push consumer. SQL takes the place of its tags.
	SQL      string `json:"sql,omitempty"`
	FromLast bool   `json:"fromLast,omitempty"`
	// Failures is how many times a Poison message fails before it succeeds.
	Failures   int `json:"failures,omitempty"`
	MaxRetries int `json:"maxRetries,omitempty"`
	// Hangs has the listener block for ever on a Poison message.
	Hangs bool `json:"hangs,omitempty"`
	// Assigned has the broker assign the queues, which POP requires. It needs
	// Java's 5.x client.
	Assigned bool `json:"assigned,omitempty"`
}
