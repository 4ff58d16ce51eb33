// Command goclient is the conformance suite's driver of rocketmq-client-go.
// Package driver starts it, and describes what the two say to each other.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"sync"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: goclient ADDRESS")
	}
	conn, err := net.Dial("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("driver ready")
	clients := &clients{open: map[string]client{}}
	for in := json.NewDecoder(conn); ; {
		var request driver.Request
		if in.Decode(&request) != nil {
			return
		}
		go func() {
			reply, err := clients.handle(request)
			if err != nil {
				reply.Error, reply.Code = err.Error(), codeOf(err)
			}
			reply.ID = request.ID
			// A lost connection ends the loop above.
			_ = json.NewEncoder(conn).Encode(reply)
		}()
	}
}

// A client is a producer or a consumer.
type client interface {
	handle(driver.Request) (driver.Reply, error)
	Shutdown() error
}

type clients struct {
	mu   sync.Mutex
	open map[string]client
}

var errNoSuchOp = errors.New("the Go client has no such operation")

func (cs *clients) handle(request driver.Request) (driver.Reply, error) {
	cs.mu.Lock()
	c := cs.open[request.Handle]
	if request.Op == driver.OpClose {
		delete(cs.open, request.Handle)
	}
	cs.mu.Unlock()

	var err error
	switch {
	case request.Op == driver.OpProducer:
		c, err = startProducer(request)
	case request.Op == driver.OpConsumer:
		c, err = startConsumer(request)
	case request.Op == driver.OpAdmin:
		return driver.Reply{}, errNoSuchOp
	case request.Op == driver.OpClose && c == nil:
		return driver.Reply{}, nil
	case request.Op == driver.OpClose:
		return driver.Reply{}, c.Shutdown()
	case c == nil:
		return driver.Reply{}, fmt.Errorf("%s is not open", request.Handle)
	default:
		return c.handle(request)
	}
	if err == nil {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		cs.open[request.Handle] = c
	}
	return driver.Reply{}, err
}

// codeOf reads a response code from the text that the client wraps it in.
func codeOf(err error) (code int) {
	for _, form := range []string{"CODE: %d,", "unknown Response Code: %d,"} {
		if _, err := fmt.Sscanf(err.Error(), form, &code); err == nil {
			break
		}
	}
	return code
}

func toQueue(q driver.Queue) *primitive.MessageQueue {
	return &primitive.MessageQueue{Topic: q.Topic, BrokerName: q.Broker, QueueId: q.ID}
}

func fromQueue(q *primitive.MessageQueue) driver.Queue {
	return driver.Queue{Topic: q.Topic, Broker: q.BrokerName, ID: q.QueueId}
}
