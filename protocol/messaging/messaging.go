// Package messaging is the gRPC protocol of RocketMQ's 5.x SDKs: its messages, the names
// of its calls and metadata, and the receipt handles and transaction ids inside them.
//
// The files under proto describe the wire format of Apache's package apache.rocketmq.v2,
// and `make stubs` generates the .pb.go files from them. They use another package name, so
// a program can link both these and Apache's Go SDK. Only a call's path has Apache's name.
package messaging

import "google.golang.org/protobuf/reflect/protoreflect"

// Service is the service's name on the wire.
const Service = "apache.rocketmq.v2.MessagingService"

// Keys of a call's metadata.
const (
	ClientIDKey      = "x-mq-client-id"
	LanguageKey      = "x-mq-language"
	DateTimeKey      = "x-mq-date-time"
	AuthorizationKey = "authorization"
)

// Preface is what a client of HTTP/2 sends first.
const Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

// Methods describes the service's calls.
func Methods() protoreflect.MethodDescriptors {
	return File_goddard_messaging_service_proto.Services().Get(0).Methods()
}

// Path returns the path of a call, such as "SendMessage".
func Path(method string) string { return "/" + Service + "/" + method }
