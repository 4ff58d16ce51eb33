package accounting

// The proxy in local mode, and what all gRPC clients have in common.

import (
	"context"
	"fmt"
	"testing/synctest"
	"time"

	"github.com/goddard-mq/goddard/broker/accounting/internal/sdk"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/namesrv"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

const (
	nameServerAddr, proxyAddr = "127.0.0.1:9876", "127.0.0.1:8081"
	// routeDelay is how long after a change the proxy may still go by the old route.
	routeDelay = 7 * time.Second
)

// chooseProxy gives a third of the seeds gRPC clients.
func (w *world) chooseProxy() {
	if w.oneIn(3) {
		w.settings["namesrvAddr"] = nameServerAddr
		w.logf("the broker has a proxy")
	}
}

func (w *world) hasProxy() bool { return w.settings["namesrvAddr"] != "" }

// startNameServer is for the proxy's routes. It runs only while the broker does, so that days of downtime cost nothing.
func (w *world) startNameServer() {
	if !w.hasProxy() {
		return
	}
	cfg, err := conf.NewNamesrv(nil)
	w.must(err)
	listener, err := w.network.Listen(nameServerAddr)
	w.must(err)
	w.server.nameServer, err = namesrv.Start(cfg, namesrv.Options{Listener: listener, Dial: w.network.Dial, FS: crashfs.New(0)})
	w.must(err)
}

// deleteRoute is the second half of mqadmin's deletion of a topic.
func (w *world) deleteRoute(topic string) {
	if !w.hasProxy() {
		return
	}
	client := remoting.NewClient(remoting.Config{Dial: w.network.Dial}, nil)
	defer func() { _ = client.Close() }()
	resp, err := client.Call(context.Background(), nameServerAddr, request(protocol.DeleteTopicInNamesrv, &header.TopicName{Topic: topic}, nil))
	w.must(err)
	w.must(resp.Err())
}

// proxySettings returns nil if the seed has no proxy.
func (w *world) proxySettings(broker *conf.Broker) *conf.Proxy {
	if !w.hasProxy() {
		return nil
	}
	cfg := conf.DefaultProxy()
	cfg.RemotingListenPort, cfg.MinInvisible, cfg.MaxDelay = -1, time.Second, 72*time.Hour
	cfg.Join(broker)
	return cfg
}

// routesAreSettled reports whether the proxy's routes are certainly the broker's.
func (w *world) routesAreSettled() bool { return time.Since(w.routesChanged) >= routeDelay }

// An sdkPeer is the process of a gRPC SDK.
type sdkPeer struct {
	w        *world
	name     string
	settings *messaging.Settings
	checked  func(*sdk.Check) // on another goroutine
	lives    int              // which make its client id
	conn     *sdk.Conn
	unheard  chan struct{} // closed when its Telemetry stream has ended
	lastBeat time.Time
}

// keepAlive connects and sends a heartbeat, if either is due.
func (p *sdkPeer) keepAlive() {
	if p.w.server.crashed() {
		return
	}
	if p.conn != nil {
		select {
		case <-p.unheard:
			p.hangUp()
		default:
		}
	}
	if p.conn == nil {
		conn, unheard := sdk.Dial(fmt.Sprint(p.name, "@", p.lives), proxyAddr, p.w.network.Dial), make(chan struct{})
		p.conn, p.unheard, p.lastBeat = conn, unheard, time.Time{}
		go func() {
			defer close(unheard)
			conn.Listen(context.Background(), p.settings, p.checked)
		}()
		synctest.Wait()
	}
	if time.Since(p.lastBeat) >= heartbeatInterval {
		p.lastBeat = time.Now()
		p.call(func(ctx context.Context, conn *sdk.Conn) *messaging.Status { return conn.Heartbeat(ctx, p.settings) })
	}
}

// hangUp does nothing to nil.
func (p *sdkPeer) hangUp() {
	if p != nil && p.conn != nil {
		p.conn.Close()
		p.conn = nil
		synctest.Wait()
	}
}

// call makes a call, unless the broker has crashed.
func (p *sdkPeer) call(call func(context.Context, *sdk.Conn) *messaging.Status) answer {
	p.keepAlive()
	if p.w.server.crashed() {
		return answer{}
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	status := call(ctx, p.conn)
	synctest.Wait()
	if status == nil && !p.w.server.crashed() {
		p.w.failf("%s: the proxy does not answer", p.name)
	}
	return answer{status: status, heard: !p.w.server.crashed()}
}

// sdkPeers returns the gRPC clients, whether or not they are connected.
func (w *world) sdkPeers() (all []*sdkPeer) {
	if w.publisher != nil {
		all = append(all, w.publisher)
	}
	for _, g := range w.groups {
		if c, is := g.consumer.(*receiver); is {
			all = append(all, c.sdk)
		}
	}
	return all
}

// keepSDKsAlive is for the clients that run. A consumer starts with its first receive.
func (w *world) keepSDKsAlive() {
	for _, p := range w.sdkPeers() {
		if p == w.publisher || !p.lastBeat.IsZero() {
			p.keepAlive()
		}
	}
}
