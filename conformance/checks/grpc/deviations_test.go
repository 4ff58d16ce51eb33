//go:build conformance

package grpc

// The rows of the Compatibility page.
const (
	dialledAddress  = "Routes name the address that the client dialled"
	ownPermission   = "Routes give each queue its own permission"
	createdTopic    = "A missing topic is created by its first send"
	createdGroup    = "A missing group is created"
	everyType       = "A topic without a type takes every type"
	noSettings      = "No call depends on earlier settings"
	noDeadline      = "A receive needs no deadline"
	refusedSettings = "Refused settings get a status"
	clientsMistake  = "A client's mistake is not an internal error"
	receiptForEach  = "A batch has a receipt for each message"
	uncompressed    = "Bodies are delivered uncompressed"
	brokersLimit    = "A delay has only the broker's limit"
	notImplemented  = "Priorities and lite topics are refused"
)

// Parts of transcripts.
const (
	twoReceipts      = "0100000000000000000000000000000001 at 0\n0100000000000000000000000000000002 at 1\nrecord"
	firstQueueIsFull = "message_queues:[{topic:{name:topic},permission:READ_WRITE,"
)

// deviations has the raw cases in which Goddard departs from Java on purpose.
var deviations = map[string]deviation{
	"route/mapped-port":       {dialledAddress, "endpoints:{scheme:DOMAIN_NAME,addresses:[{host:localhost,port:1}]}"},
	"route/no-endpoints":      {dialledAddress, "addresses:[{host:127.0.0.1,port:8081}]"},
	"route/more-to-read":      {ownPermission, firstQueueIsFull},
	"route/more-to-write":     {ownPermission, firstQueueIsFull},
	"route/missing-topic":     {createdTopic, "OK"},
	"send/missing-topic":      {createdTopic, "OK"},
	"receive/missing-topic":   {createdTopic, "MESSAGE_NOT_FOUND"},
	"settings/missing-group":  {createdGroup, "{status:{code:OK},settings:"},
	"route/untyped":           {everyType, "accept_message_types:[NORMAL,FIFO,DELAY,TRANSACTION]"},
	"send/fifo-to-untyped":    {everyType, "OK"},
	"heartbeat/no-settings":   {noSettings, "OK"},
	"termination/no-settings": {noSettings, "OK"},
	"receive/no-settings":     {noSettings, "OK"},
	"receive/no-deadline":     {noDeadline, "OK"},
	"settings/bad-filter":     {refusedSettings, "ILLEGAL_FILTER_EXPRESSION"},
	"settings/illegal-group":  {refusedSettings, "ILLEGAL_CONSUMER_GROUP"},
	"settings/illegal-topic":  {refusedSettings, "ILLEGAL_TOPIC"},
	"settings/neither-kind":   {refusedSettings, "BAD_REQUEST"},
	"ack/bad-handle":          {clientsMistake, "{status:{code:INVALID_RECEIPT_HANDLE},entries:"},
	"ack/nothing":             {clientsMistake, "BAD_REQUEST"},
	"change/bad-handle":       {clientsMistake, "INVALID_RECEIPT_HANDLE"},
	"dead-letter/bad-handle":  {clientsMistake, "INVALID_RECEIPT_HANDLE"},
	"recall/bad-handle":       {clientsMistake, "BAD_REQUEST"},
	"recall/other-topic":      {clientsMistake, "BAD_REQUEST"},
	"receive/bad-sql":         {clientsMistake, "ILLEGAL_FILTER_EXPRESSION"},
	"receive/batch-of-none":   {clientsMistake, "BAD_REQUEST"},
	"receive/disabled-group":  {clientsMistake, "FORBIDDEN"},
	"transaction/unknown-id":  {clientsMistake, "INVALID_TRANSACTION_ID"},
	"send/batch":              {receiptForEach, twoReceipts},
	"send/batch-of-one-group": {receiptForEach, twoReceipts},
	"send/gzip":               {uncompressed, `body="body 1"`},
	"receive/gzip":            {uncompressed, "checksum:744D6DBFDBED0707E1DB5A0D9967710F},body_encoding:IDENTITY"},
	"send/delay-of-two-days":  {brokersLimit, "OK"},
	"send/priority":           {notImplemented, "NOT_IMPLEMENTED"},
	"send/lite":               {notImplemented, "NOT_IMPLEMENTED"},
	"lite-subscription":       {notImplemented, "NOT_IMPLEMENTED"},
}
