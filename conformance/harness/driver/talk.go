package driver

// A Request is one line of JSON from the suite to a driver program. Programs
// handle requests concurrently, and answer each with a [Reply] of the same ID.
type Request struct {
	ID int64 `json:"id"`
	Op Op    `json:"op"`
	// Handle is the suite's name for a producer or a consumer, and the
	// client's instance name.
	Handle      string           `json:"handle,omitempty"`
	NameServers []string         `json:"nameServers,omitempty"`
	Producer    *ProducerOptions `json:"producer,omitempty"`
	Consumer    *ConsumerOptions `json:"consumer,omitempty"`
	Topic       string           `json:"topic,omitempty"`
	Mode        Mode             `json:"mode,omitempty"`
	Messages    []Message        `json:"messages,omitempty"`
	Queue       *Queue           `json:"queue,omitempty"`
	Offset      int64            `json:"offset,omitempty"`
	Max         int              `json:"max,omitempty"`
	Outcome     Outcome          `json:"outcome,omitempty"`
	// Time is in Unix milliseconds.
	Time int64 `json:"time,omitempty"`
	// AccessKey, if set, has a producer, a consumer or mqadmin sign its requests.
	AccessKey string `json:"accessKey,omitempty"`
	SecretKey string `json:"secretKey,omitempty"`

	// The next three are for an [SDK]. Endpoint is the address of a proxy.
	Endpoint         string `json:"endpoint,omitempty"`
	TLS              bool   `json:"tls,omitempty"`
	InvisibleSeconds int    `json:"invisibleSeconds,omitempty"`

	Key  string   `json:"key,omitempty"`
	Args []string `json:"args,omitempty"`
}

// An Op is what a request asks for. Each names the fields that it reads, and
// after the arrow those that it answers with.
type Op string

// The operations of every client.
const (
	OpProducer  Op = "producer"  // NameServers, Producer
	OpConsumer  Op = "consumer"  // NameServers, Topic, Consumer
	OpClose     Op = "close"     //
	OpSend      Op = "send"      // Mode, Messages (several are a batch), Queue → Receipt
	OpTake      Op = "take"      // → Messages delivered since the last take, Queues assigned
	OpPull      Op = "pull"      // Queue, Offset, Max → Pulled, Messages
	OpCommit    Op = "commit"    // Queue, Offset
	OpCommitted Op = "committed" // Queue → Offset
)

// The operations that only Java's client has.
const (
	OpMinOffset      Op = "minOffset"      // Queue → Offset
	OpMaxOffset      Op = "maxOffset"      // Queue → Offset
	OpOffsetAt       Op = "offsetAt"       // Queue, Time → Offset
	OpEarliest       Op = "earliest"       // Queue → Time
	OpFindByKey      Op = "findByKey"      // Topic, Key → Messages
	OpFindByID       Op = "findByID"       // Topic, Key → Messages
	OpFindByOffsetID Op = "findByOffsetID" // Topic, Key → Messages
	OpAdmin          Op = "admin"          // NameServers, Args, Max lines → Output
)

// A Reply answers a [Request].
type Reply struct {
	ID int64 `json:"id"`
	// Error is what the client threw or returned, if anything.
	Error string `json:"error,omitempty"`
	// Code is the response code behind Error, where the client tells it.
	Code     int        `json:"code,omitempty"`
	Receipt  Receipt    `json:"receipt"`
	Messages []Received `json:"messages,omitempty"`
	Queues   []Queue    `json:"queues,omitempty"`
	Pulled   Pulled     `json:"pulled"`
	Offset   int64      `json:"offset,omitempty"`
	Time     int64      `json:"time,omitempty"`
	Output   string     `json:"output,omitempty"`
}

// ProducerOptions depart from the client's defaults.
type ProducerOptions struct {
	Features
	Group string `json:"group"`
	// VIP sends to the broker's second port. Only Java's client can.
	VIP bool `json:"vip,omitempty"`
	// LongHeader has Java's client spell out the names in a send's header.
	// The Go client always does, except in a batch.
	LongHeader bool `json:"longHeader,omitempty"`
	// Uncompressed has the client send a body of any size as it is.
	Uncompressed bool `json:"uncompressed,omitempty"`
	// TimeoutMillis bounds a send, with the client's own retries.
	TimeoutMillis int `json:"timeoutMillis,omitempty"`
	// RouteMillis is how often Java's client asks for routes: 30 s unless set.
	RouteMillis int `json:"routeMillis,omitempty"`
}

// ConsumerOptions depart from the client's defaults, but a new group starts
// at the first offset unless it is FromLast.
type ConsumerOptions struct {
	Features
	Group string `json:"group"`
	Style Style  `json:"style,omitempty"`
	// Tags is a filter such as "a || b". The default takes everything.
	Tags string `json:"tags,omitempty"`
	// VIP and RouteMillis are as for a producer.
	VIP         bool `json:"vip,omitempty"`
	RouteMillis int  `json:"routeMillis,omitempty"`
	// The rest are for an [SDK]. AwaitSeconds is the long poll of a [Simple] consumer, and
	// HoldSeconds is how long a listener works on a [Poison] message.
	AwaitSeconds int `json:"awaitSeconds,omitempty"`
	HoldSeconds  int `json:"holdSeconds,omitempty"`
}

// A Style is a way of consuming.
type Style string

// The styles.
const (
	Push      Style = ""
	Orderly   Style = "orderly"
	Broadcast Style = "broadcast"
	// LitePull polls: Java's lite pull consumer, or Poll in Go.
	LitePull Style = "litePull"
	// Pull delivers nothing unasked. It answers OpPull and the offset operations.
	Pull Style = "pull"
	// Simple is the simple consumer of an [SDK], which answers OpReceive.
	Simple Style = "simple"
)

// A Mode is a way of sending.
type Mode string

// The modes.
const (
	Sync   Mode = ""
	Async  Mode = "async"
	OneWay Mode = "oneWay"
)

// A Queue is one of a topic's queues on one broker.
type Queue struct {
	Topic  string `json:"topic"`
	Broker string `json:"broker"`
	ID     int    `json:"id"`
}

// A Message is what an application sends.
type Message struct {
	Topic      string            `json:"topic"`
	Tag        string            `json:"tag,omitempty"`
	Keys       []string          `json:"keys,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
	Body       []byte            `json:"body"`
	// Only an [SDK] has a message group, and a time to deliver at, in Unix seconds.
	Group     string `json:"group,omitempty"`
	DeliverAt int64  `json:"deliverAt,omitempty"`
}

// A Receipt says where a message is stored. A batch has one, with the first
// message's offset and every id, joined by commas.
type Receipt struct {
	// ID is the one that the client made, and OffsetID the broker's.
	ID       string `json:"id"`
	OffsetID string `json:"offsetId"`
	Queue    Queue  `json:"queue"`
	Offset   int64  `json:"offset"`
	// RecallHandle is a timer message's, from Java's 5.x client.
	RecallHandle string `json:"recallHandle,omitempty"`
}

// A Received is a message as an application gets it. Its properties include
// those that RocketMQ added.
type Received struct {
	Message `json:"message"`
	Receipt `json:"receipt"`
	// StoredAt is in Unix milliseconds, and DeliveredAt in microseconds.
	StoredAt    int64 `json:"storedAt"`
	DeliveredAt int64 `json:"deliveredAt"`
	Retries     int   `json:"retries"`
}

// Pulled is the outcome of a pull, apart from its messages.
type Pulled struct {
	// Status is FOUND, NO_NEW_MSG, NO_MATCHED_MSG or OFFSET_ILLEGAL.
	Status string `json:"status"`
	Next   int64  `json:"next"`
	Min    int64  `json:"min"`
	Max    int64  `json:"max"`
}
