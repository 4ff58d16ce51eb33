package capture

import (
	"fmt"
	"strconv"

	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/rpc"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

// Call is one part of a gRPC call: its request, or all of its reply. The reply to
// ReceiveMessage has every message of the stream. Telemetry stays open, so each of its
// commands is a part by itself: a client's settings are a request, which the server's
// settings answer, and the other commands are one-way.
type Call struct {
	// Method is a name such as "SendMessage". It is "" for a reply that was captured
	// without its request, unless its messages tell.
	Method string
	// Inferred says that Method was told from the messages, since the call's path is unknown.
	Inferred      bool
	Stream        uint32
	Client        string // the id in the call's metadata
	Reply, OneWay bool
	// Ends says that the server ended the call with this part.
	Ends bool
	// Headers are those that have come since the sender's last part, trailers included.
	Headers rpc.Headers
	rpc.Body
}

// Status returns RocketMQ's status, which is in a message, or nil.
func (c *Call) Status() *messaging.Status {
	for _, m := range c.Messages {
		if has, ok := m.(interface{ GetStatus() *messaging.Status }); ok && has.GetStatus() != nil {
			return has.GetStatus()
		}
	}
	return nil
}

// GRPCStatus returns gRPC's own status, which is in the trailers, or -1.
func (c *Call) GRPCStatus() int {
	n, err := strconv.ParseUint(c.Headers.Get("grpc-status"), 10, 16)
	if err != nil {
		return -1
	}
	return int(n)
}

// grpcStatuses are the names of gRPC's statuses from 1 on.
var grpcStatuses = [...]string{
	"CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED",
	"FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED",
}

// GRPCStatusName returns the name of one of gRPC's own errors, or "". The prefix tells it from RocketMQ's statuses.
func GRPCStatusName(status int) string {
	if status < 1 || status > len(grpcStatuses) {
		return ""
	}
	return "GRPC_" + grpcStatuses[status-1]
}

// Name returns the method, or for a reply its outcome. It is safe to print.
func (c *Call) Name() string {
	if !c.Reply {
		return c.Method
	}
	status := c.Status()
	switch failure := c.GRPCStatus(); {
	case GRPCStatusName(failure) != "":
		return GRPCStatusName(failure)
	case failure > 0:
		return fmt.Sprint("GRPC_", failure)
	case status == nil:
		return "GRPC_REPLY"
	case messaging.Code_name[int32(status.GetCode())] == "":
		return fmt.Sprint("STATUS_", int32(status.GetCode()))
	}
	return status.GetCode().String()
}

// weight is about how much memory it holds.
func (c *Call) weight() int {
	const fixed = 200
	return fixed + c.Headers.Weight() + c.Weight
}
