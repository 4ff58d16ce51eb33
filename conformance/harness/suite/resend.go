package suite

// Races in which Java turns a request away before it has done anything.

import (
	"bytes"
	"time"

	"github.com/goddard-mq/goddard/protocol"
)

// maxResends keeps a reply that only looks like a race from holding a scenario up.
const maxResends = 100

// PastJavaRaces returns Java's reply to a request, which may be nil. While the reply
// shows a known race, it gets another from resend. It must not be used on Goddard.
func PastJavaRaces(request, reply *protocol.Frame, resend func() *protocol.Frame) *protocol.Frame {
	for range maxResends {
		if reply == nil || (!metReload(reply) && !metCommit(request, reply)) {
			break
		}
		time.Sleep(5 * time.Millisecond)
		reply = resend()
	}
	return reply
}

// metReload reports whether Java was reloading its ACL file as it checked a request.
func metReload(reply *protocol.Frame) bool {
	return reply.Code == protocol.SystemError && bytes.HasPrefix(reply.Remark, []byte("java.util.ConcurrentModificationException"))
}

// metCommit reports whether a pop found its queue locked. Java commits the offset of
// an unordered pop in the background, and a pop in that moment takes nothing, though
// its reply counts the messages that wait.
func metCommit(request, reply *protocol.Frame) bool {
	waiting, _ := protocol.ParseInt([]byte(reply.Fields.Get("restNum")))
	return request.Code == protocol.PopMessage && request.Fields.Get("order") != "true" &&
		reply.Code == protocol.PollingTimeout && waiting > 0
}
