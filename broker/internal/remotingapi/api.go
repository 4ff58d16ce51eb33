// Package remotingapi serves a broker over RocketMQ's remoting protocol. dispatch.go has
// the table of requests, and each family of them has a file whose handlers decode a
// request, call one operation of package core, and encode the result.
//
// What is particular to this protocol, or to how Java speaks it, is here and nowhere
// else: signatures, the fast port, the fields that a refusal carries, and the dialects of clients.
package remotingapi

import (
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/broker/internal/forward"
	"github.com/goddard-mq/goddard/broker/internal/settings"
	"github.com/goddard-mq/goddard/broker/internal/stats"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// Config is what the API needs.
type Config struct {
	Core     core.Core
	Log      *slog.Logger
	Settings *settings.Live
	Counters *stats.Counters
	// Role and Forwarder are for the requests that only the master serves.
	Role      Role
	Forwarder *forward.Forwarder
	// Guard checks signatures. It is nil while access control is off.
	Guard *acl.Guard
	// AdmitSlave takes a peer that has proved to be a slave of this group.
	AdmitSlave func(netip.Addr)
	// FastPort is the address of the listener that serves no pulls or pops.
	FastPort net.Addr
	// HostOf returns the advertised address of the extra listener that took a connection, or zero.
	HostOf func(*remoting.Conn) netip.AddrPort
}

// API is the handlers of all requests.
type API struct {
	cfg       Config
	core      core.Core
	routes    map[protocol.Code]route
	goingAway atomic.Bool

	fewCores bool
	stored   atomic.Int64 // producers' messages, counted only with fewCores

	forwardedPolls *semaphore.Weighted // in bytes

	sendBatches sync.Pool // of *sendBatch
	records     sync.Pool // of *records
}

// New returns the API.
func New(cfg Config) *API {
	a := &API{cfg: cfg, core: cfg.Core, forwardedPolls: semaphore.NewWeighted(maxPollBytes)}
	a.fewCores = hasFewCores()
	a.routes = a.dispatchTable()
	a.forwardRoutes()
	a.sendBatches.New = func() any { return &sendBatch{api: a} }
	a.records.New = func() any { return &records{pool: &a.records} }
	return a
}

// GoAway has the clients that understand it take their requests elsewhere.
func (a *API) GoAway() { a.goingAway.Store(true) }
