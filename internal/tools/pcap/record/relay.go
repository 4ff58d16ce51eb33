package record

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

const (
	// VIPBelow is how far under a broker's port clients look for its second one.
	VIPBelow = 2
	// DialTimeout is that of Java's client.
	DialTimeout = 3 * time.Second

	// Beyond maxBrokers a route is passed on as it is, and beyond
	// maxConnections a client is turned away. Both are logged.
	maxBrokers     = 1024
	maxConnections = 4096
)

// A Relay listens in the stead of name servers, and of each broker that their
// routes name. It dials those and nothing else.
//
// What it records is its own connections to the servers. The file thus has the
// routes as they were served, and agrees with the addresses in stored messages.
type Relay struct {
	file    *File
	host    string
	log     *slog.Logger
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	places  chan struct{}

	mu      sync.Mutex
	brokers map[string]int // the port that stands for each address
}

// NewRelay returns a relay that will listen on host. It must be closed.
func NewRelay(file *File, host string, log *slog.Logger) *Relay {
	r := &Relay{file: file, host: host, log: log, places: make(chan struct{}, maxConnections), brokers: map[string]int{}}
	r.ctx, r.stop = context.WithCancel(context.Background())
	return r
}

// NameServer listens on a port, or on any if that is 0, for the name server at
// addr. It returns the address to give to clients.
func (r *Relay) NameServer(port int, addr string) (string, error) {
	conn, err := r.dial(addr)
	if err != nil {
		return "", fmt.Errorf("cannot reach the name server: %w", err)
	}
	_ = conn.Close()
	l, err := r.listen(port)
	if err != nil {
		return "", err
	}
	r.serve(l, addr, true)
	return l.Addr().String(), nil
}

// Close ends every connection, and returns when nothing more will be recorded.
func (r *Relay) Close() {
	r.stop()
	r.running.Wait()
}

func (r *Relay) listen(port int) (net.Listener, error) {
	return net.Listen("tcp", net.JoinHostPort(r.host, strconv.Itoa(port)))
}

func (r *Relay) dial(addr string) (net.Conn, error) {
	return (&net.Dialer{Timeout: DialTimeout}).DialContext(r.ctx, "tcp", addr)
}

func (r *Relay) serve(l net.Listener, to string, isNameServer bool) {
	r.running.Go(func() {
		<-r.ctx.Done()
		_ = l.Close()
	})
	r.running.Go(func() {
		for {
			client, err := l.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				r.log.Warn("cannot accept a client", "error", err)
				time.Sleep(100 * time.Millisecond)
				continue
			}
			select {
			case r.places <- struct{}{}:
				r.running.Go(func() {
					r.carry(client, to, isNameServer)
					<-r.places
				})
			default:
				r.log.Warn("a client was turned away: the relay is full", "client", client.RemoteAddr(), "limit", maxConnections)
				_ = client.Close()
			}
		}
	})
}

func (r *Relay) carry(client net.Conn, to string, isNameServer bool) {
	began := time.Now()
	server, err := r.dial(to)
	if err != nil {
		if r.ctx.Err() == nil {
			r.log.Warn("cannot reach a server", "error", err)
			port, _ := strconv.ParseUint(to[strings.LastIndexByte(to, ':')+1:], 10, 16)
			r.file.Fail(began, addrPort(client.RemoteAddr()), uint16(port), err)
		}
		_ = client.Close()
		return
	}
	var edit Editor
	if isNameServer {
		// The relay may listen on every address, and this is one that the client can reach.
		host := addrPort(client.LocalAddr()).Addr().Unmap().String()
		edit = func(from Side, f *protocol.Frame) []byte {
			if from == Client || !f.IsResponse() {
				return f.Body
			}
			return r.reroute(f.Body, host)
		}
	}
	Splice(r.ctx, client, r.file.Watch(server), edit)
}

func (r *Relay) reroute(body []byte, host string) []byte {
	value, err := fastjson.Parse(body)
	if err != nil {
		return body
	}
	relays := map[string]string{}
	for _, addr := range brokerAddrs(nil, value) {
		if port, err := r.broker(addr); err != nil {
			r.log.Warn("a broker's traffic will not be recorded", "broker", addr, "error", err)
		} else {
			relays[addr] = net.JoinHostPort(host, strconv.Itoa(port))
		}
	}
	return Reroute(body, relays)
}

// brokerAddrs finds the addresses in a route, a cluster's table or a broker group.
func brokerAddrs(found []string, v fastjson.Value) []string {
	for _, item := range v.Items {
		found = brokerAddrs(found, item)
	}
	for _, m := range v.Members {
		if m.Key.Text != "brokerAddrs" {
			found = brokerAddrs(found, m.Value)
			continue
		}
		for _, addr := range m.Value.Members {
			found = append(found, addr.Value.Text)
		}
	}
	return found
}

// broker returns the port that stands for a broker, which has a VIP port below it.
func (r *Relay) broker(addr string) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if port, ok := r.brokers[addr]; ok {
		return port, nil
	}
	// Java writes an IPv6 host without brackets.
	colon := strings.LastIndexByte(addr, ':')
	theirs, err := strconv.ParseUint(addr[colon+1:], 10, 16)
	switch {
	case err != nil || colon < 1 || theirs <= VIPBelow:
		return 0, errors.New("not a host and a port")
	case len(r.brokers) == maxBrokers:
		return 0, fmt.Errorf("the relay stands for %d brokers already", maxBrokers)
	}
	listeners, err := r.listenTwice()
	if err != nil {
		return 0, err
	}
	for i, l := range listeners {
		r.serve(l, net.JoinHostPort(strings.Trim(addr[:colon], "[]"), strconv.Itoa(int(theirs)-i*VIPBelow)), false)
	}
	r.brokers[addr] = int(addrPort(listeners[0].Addr()).Port())
	r.log.Info("relaying a broker", "broker", addr, "at", listeners[0].Addr())
	return r.brokers[addr], nil
}

func (r *Relay) listenTwice() (pair [2]net.Listener, err error) {
	for range 100 {
		if pair[0], err = r.listen(0); err != nil {
			break
		}
		if pair[1], err = r.listen(int(addrPort(pair[0].Addr()).Port()) - VIPBelow); err == nil {
			break
		}
		_ = pair[0].Close()
	}
	return pair, err
}
