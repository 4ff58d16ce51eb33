package grpcapi

// QueryRoute and QueryAssignment. Every queue is at the address that the client dialled,
// which is the one address known to work from where the client is.

import (
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy/backend"
	"github.com/goddard-mq/goddard/proxy/internal/routes"
)

const (
	// Each queue of a route repeats the endpoints.
	maxAddresses, maxHost = 64, 255
	maxRouteBytes         = 64 << 20
)

// endpointsOf returns the endpoints in a request, or else those of the call's authority.
func (c *call) endpointsOf(given *messaging.Endpoints) (*messaging.Endpoints, error) {
	if len(given.GetAddresses()) == 0 {
		given = endpointsAt(metadataOf(c.ctx, ":authority"))
	}
	isBad := func(at *messaging.Address) bool {
		return at.Host == "" || len(at.Host) > maxHost || at.Port < 1 || at.Port > 65535
	}
	if len(given.Addresses) > maxAddresses || slices.ContainsFunc(given.Addresses, isBad) {
		return nil, messaging.Errorf(messaging.Code_ILLEGAL_ACCESS_POINT, "the endpoints must be 1 to %d addresses, each with a host and a port", maxAddresses)
	}
	endpoints := &messaging.Endpoints{Scheme: given.Scheme} // a copy, without the fields that we do not know
	for _, at := range given.Addresses {
		endpoints.Addresses = append(endpoints.Addresses, &messaging.Address{Host: at.Host, Port: at.Port})
	}
	return endpoints, nil
}

func endpointsAt(authority string) *messaging.Endpoints {
	host, digits, _ := net.SplitHostPort(authority) // the caller checks the result
	port, _ := strconv.ParseUint(digits, 10, 16)
	scheme := messaging.AddressScheme_DOMAIN_NAME
	if ip, err := netip.ParseAddr(host); err == nil && ip.Is4() {
		scheme = messaging.AddressScheme_IPv4
	} else if err == nil {
		scheme = messaging.AddressScheme_IPv6
	}
	return &messaging.Endpoints{Scheme: scheme, Addresses: []*messaging.Address{{Host: host, Port: int32(port)}}}
}

// checkRouteSize keeps a topic of very many queues from making a reply of any size.
func checkRouteSize(topic string, route *routes.Route, endpoints *messaging.Endpoints) error {
	each := int64(256 + len(topic))
	for _, at := range endpoints.Addresses {
		each += int64(8 + len(at.Host))
	}
	var queues int64
	for _, q := range route.Queues {
		queues += int64(max(q.ReadQueues, q.WriteQueues)) * int64(len(route.Members(q.BrokerName)))
	}
	if queues*each > maxRouteBytes {
		return messaging.Errorf(messaging.Code_PAYLOAD_TOO_LARGE, "the %d queues of topic %s would make a route of over %d MiB", queues, topic, maxRouteBytes>>20)
	}
	return nil
}

func (a *API) routeFor(c *call, topic string, given *messaging.Endpoints) (*routes.Route, *messaging.Endpoints, error) {
	endpoints, err := c.endpointsOf(given)
	if err != nil {
		return nil, nil, err
	}
	route, err := a.directory.Route(c.ctx, topic)
	if err != nil {
		return nil, nil, err
	}
	return route, endpoints, checkRouteSize(topic, route, endpoints)
}

// acceptedTypes reads the attribute message.type. A topic without it, as every one is that
// was made for remoting clients, takes every type.
func acceptedTypes(attribute string) []messaging.MessageType {
	if attribute == "" || attribute == "MIXED" {
		return []messaging.MessageType{messaging.MessageType_NORMAL, messaging.MessageType_FIFO, messaging.MessageType_DELAY, messaging.MessageType_TRANSACTION}
	}
	return []messaging.MessageType{messaging.MessageType(messaging.MessageType_value[attribute])}
}

func permissionOf(perm body.Perm) messaging.Permission {
	switch {
	case perm.Has(body.PermReadWrite):
		return messaging.Permission_READ_WRITE
	case perm.Has(body.PermRead):
		return messaging.Permission_READ
	case perm.Has(body.PermWrite):
		return messaging.Permission_WRITE
	}
	return messaging.Permission_NONE
}

// permissionsOf returns the permission of each of a broker's queues, by id.
func permissionsOf(q body.QueueData) (permissions []messaging.Permission) {
	for id := range max(q.ReadQueues, q.WriteQueues, 1) {
		perm := q.Perm
		if id >= q.ReadQueues {
			perm &^= body.PermRead
		}
		if id >= q.WriteQueues {
			perm &^= body.PermWrite
		}
		if permission := permissionOf(perm); permission != messaging.Permission_NONE || permissionOf(q.Perm) == permission {
			permissions = append(permissions, permission)
		}
	}
	return permissions
}

func (a *API) queryRoute(c *call, req *messaging.QueryRouteRequest, resp *messaging.QueryRouteResponse) error {
	topic, err := c.allowOnTopic(backend.Pub|backend.Sub, req.Topic)
	if err != nil {
		return err
	}
	route, endpoints, err := a.routeFor(c, topic, req.Endpoints)
	if err != nil {
		return err
	}
	attribute, err := a.directory.MessageType(c.ctx, topic, route)
	if err != nil {
		return err
	}
	resource, accepted := echo(req.Topic), acceptedTypes(attribute)
	for _, q := range route.Queues {
		for _, brokerID := range slices.Sorted(maps.Keys(route.Members(q.BrokerName))) {
			broker := &messaging.Broker{Name: q.BrokerName, Id: int32(brokerID), Endpoints: endpoints}
			for id, permission := range permissionsOf(q) {
				resp.MessageQueues = append(resp.MessageQueues, &messaging.MessageQueue{
					Topic: resource, Id: int32(id), Permission: permission, Broker: broker, AcceptMessageTypes: accepted,
				})
			}
		}
	}
	return nil
}

// echo returns a request's resource for its reply, without what could make that large.
func echo(r *messaging.Resource) *messaging.Resource {
	if len(r.ResourceNamespace) > maxHost {
		return &messaging.Resource{Name: r.Name}
	}
	return &messaging.Resource{ResourceNamespace: r.ResourceNamespace, Name: r.Name}
}

// queryAssignment gives every client every broker. An ordered group gets one entry for each
// queue, so that its SDK keeps as many receives going.
func (a *API) queryAssignment(c *call, req *messaging.QueryAssignmentRequest, resp *messaging.QueryAssignmentResponse) error {
	of, err := c.allowToConsume(req.Group, req.Topic)
	if err != nil {
		return err
	}
	route, endpoints, err := a.routeFor(c, of.Topic, req.Endpoints)
	if err != nil {
		return err
	}
	if len(route.Readable) == 0 {
		return messaging.Errorf(messaging.Code_FORBIDDEN, "topic %s has no readable queue on a master", of.Topic)
	}
	group, err := a.directory.Group(c.ctx, of.Group, of.Topic)
	if err != nil {
		return err
	}
	for _, q := range route.Readable {
		first, end := int32(-1), int32(0)
		if group.ConsumeMessageOrderly {
			first, end = 0, q.ReadQueues
		}
		broker := &messaging.Broker{Name: q.BrokerName, Endpoints: endpoints}
		for id := first; id < end; id++ {
			queue := &messaging.MessageQueue{Topic: echo(req.Topic), Id: id, Permission: permissionOf(q.Perm), Broker: broker}
			resp.Assignments = append(resp.Assignments, &messaging.Assignment{MessageQueue: queue})
		}
	}
	return nil
}
