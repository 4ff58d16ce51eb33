package main

// Starting a broker with its proxy, and making topics and groups for the SDKs.

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"

	"github.com/goddard-mq/goddard/conformance/checks/bench/sdkload"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
)

// proxyPort is the default one, which is free in the namespace.
const proxyPort = 8081

// grpcServers returns Goddard, and the 5.x reference with the proxy's jars if the plan has that release.
func grpcServers(ctx context.Context, servers []oracle.Server) (all []oracle.Server, _ error) {
	for _, server := range servers {
		java, isJava := server.(oracle.Java)
		switch {
		case isGoddard(server):
			all = append(all, server)
		case isJava && java.Version == oracle.Reference5:
			jars, err := oracle.ResolveGRPC(ctx)
			if err != nil {
				return nil, err
			}
			java.Release = jars.Proxy
			all = append(all, java)
		}
	}
	return all, nil
}

// startProxy gives both brokers Goddard's name server, so that no second JVM takes CPU from Java's.
func startProxy(r *rig) (err error) {
	if r.nameServer, err = r.launch(oracle.Goddard{Bin: r.bin()}.NameServer, nil); err != nil {
		return err
	}
	r.broker, err = r.launch(func(n oracle.Node) oracle.Command {
		return r.server.(oracle.ProxyServer).LocalProxy(n, proxyPort, nil)
	}, brokerSettings(nil))
	return err
}

// newTarget creates a topic of normal messages and a group, and waits for the topic's route.
func (r *rig) newTarget(secure bool, queues int) (sdkload.Target, error) {
	name := fmt.Sprintf("Bench%08X", rand.Uint32())
	addr := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), proxyPort)
	target := sdkload.Target{Addr: addr, TLS: secure, Topic: name, Group: name + "Readers"}
	topic := header.CreateTopic{
		Topic: target.Topic, DefaultTopic: "TBW102", ReadQueues: int32(queues), WriteQueues: int32(queues),
		Perm: 6, FilterType: "SINGLE_TAG", Attributes: "+message.type=NORMAL",
	}
	if _, err := r.call(r.broker.Addr(), protocol.UpdateAndCreateTopic, &topic, nil); err != nil {
		return target, err
	}
	group := body.NewGroupConfig(target.Group)
	if _, err := r.call(r.broker.Addr(), protocol.UpdateAndCreateSubscriptionGroup, nil, fastjson.Marshal(&group)); err != nil {
		return target, err
	}
	return target, r.await(func() error {
		_, err := r.call(r.nameServer.Addr(), protocol.GetRouteInfoByTopic, &header.Route{Topic: target.Topic}, nil)
		return err
	})
}
