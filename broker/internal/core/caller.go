package core

import (
	"net/netip"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/broker/internal/settings"
	"github.com/goddard-mq/goddard/broker/internal/waiters"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// A Client is one connection or stream, for as long as it lasts. A front end makes one
// for each, and ends it with [Members.Disconnect].
type Client struct {
	Peer clients.Peer
	// Host is the advertised address of the extra listener that the client came through,
	// or zero. The client is shown it in place of the store host, since it dials the
	// address in an offset message id. What is stored does not change.
	Host netip.AddrPort

	pulls, pops waiters.Owner
}

// A Caller is who asks for one operation.
type Caller struct {
	*Client
	// Request names the operation in logs and errors.
	Request protocol.Code
	// Principal is what authentication found. The zero value has every right.
	Principal acl.Principal
	// AccessKey is the name that the request was signed with. Only [AccessAdmin] reads it.
	AccessKey string
	// Malformed is what the front end found wrong with the request. The operation returns
	// it once the caller has passed the checks of rights and role, and does nothing.
	Malformed error
	// Origin is the address of the client for which another broker forwarded the request, or zero.
	Origin netip.AddrPort
	// OffMaster has the operation take the broker for no master, even if it has just become one.
	OffMaster bool
}

// Addr returns the address of the client that made the request.
func (c *Caller) Addr() netip.AddrPort {
	if c.Origin.IsValid() {
		return c.Origin
	}
	return c.Client.Addr()
}

// A Waker hears that a held request is to be tried again, or that the broker is stopping.
type Waker interface {
	// Wake is called once for each time that the request is held, unless its Client
	// disconnects first. It must not block.
	Wake(stopping bool)
}

// Addr returns the client's address.
func (c *Client) Addr() netip.AddrPort { return c.Peer.RemoteAddr() }

// storeHost returns the store host as this client is to see it.
func (c *Client) storeHost(cfg *settings.Snapshot) netip.AddrPort {
	if c.Host.IsValid() {
		return c.Host
	}
	return cfg.StoreHost
}

// show makes records as this client is to see them.
func (c *Client) show(records *store.Records) error {
	if !c.Host.IsValid() {
		return nil
	}
	return records.Change(func(r *message.Record) { r.StoreHost = c.Host })
}
