package syncer

import (
	"errors"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// A Member is one client's membership of one consumer group. Nobody changes one.
type Member struct {
	body.ConsumerData
	ClientID, Language string
	Version            protocol.Version
	// Addr is the client's end of its connection, and ProxyAddr the proxy's.
	Addr, ProxyAddr string
	// Conn is where a client of this proxy is told to rebalance.
	Conn *remoting.Conn
}

// Describe returns a list of connections that has only this member.
func (m *Member) Describe() body.ConsumerConnections {
	subscriptions := make(map[string]body.SubscriptionData, len(m.Subscriptions))
	for _, s := range m.Subscriptions {
		subscriptions[s.Topic] = s
	}
	return body.ConsumerConnections{
		Connections:   []body.Connection{{ClientID: m.ClientID, ClientAddr: m.Addr, Language: m.Language, Version: int32(m.Version)}},
		Subscriptions: subscriptions, ConsumeType: m.ConsumeType, MessageModel: m.MessageModel, ConsumeFromWhere: m.ConsumeFromWhere,
	}
}

const (
	register, unregister = "REGISTER", "UNREGISTER"
	// goddardProxy is the proxy id in Goddard's records. Java's proxies use an address and two ports.
	goddardProxy = "goddard"
)

// record is the body of a message in the topic.
type record struct {
	Kind             string                  `fastjson:"heartbeatType"`
	ClientID         string                  `fastjson:"clientId"`
	Language         string                  `fastjson:"language,omitzero"`
	Version          int32                   `fastjson:"version"`
	Time             int64                   `fastjson:"lastUpdateTimestamp"`
	Subscriptions    []body.SubscriptionData `fastjson:"subscriptionDataSet,omitzero"`
	Group            string                  `fastjson:"group"`
	ConsumeType      body.ConsumeType        `fastjson:"consumeType,omitzero"`
	MessageModel     body.MessageModel       `fastjson:"messageModel,omitzero"`
	ConsumeFromWhere body.ConsumeFromWhere   `fastjson:"consumeFromWhere,omitzero"`
	Proxy            string                  `fastjson:"localProxyId"`
	Channel          string                  `fastjson:"channelData"` // a channel, as JSON
}

// A channel is a client's connection to a proxy. Java's proxies keep one member for each.
type channel struct {
	ProxyHost string `fastjson:"remoteProxyIp"`
	Addr      string `fastjson:"remoteAddress"`
	ProxyAddr string `fastjson:"localAddress"`
	Protocol  string `fastjson:"type"`
}

func encode(m *Member, joined bool, millis int64) []byte {
	host := m.ProxyAddr[:max(0, strings.LastIndexByte(m.ProxyAddr, ':'))]
	r := record{
		Kind: unregister, ClientID: m.ClientID, Language: m.Language, Version: int32(m.Version), Time: millis, Group: m.Group,
		Proxy: goddardProxy, Channel: string(fastjson.Marshal(&channel{host, m.Addr, m.ProxyAddr, "REMOTING"})),
	}
	if joined {
		r.Kind, r.ConsumeType, r.MessageModel, r.ConsumeFromWhere = register, m.ConsumeType, m.MessageModel, m.ConsumeFromWhere
		r.Subscriptions = append([]body.SubscriptionData{}, m.Subscriptions...) // Java fails without the set
	}
	return fastjson.Marshal(&r)
}

// An event is a record that has been read.
type event struct {
	member  *Member
	channel channel
	joined  bool
	// time is by the clock of the member's proxy, and only orders its events.
	time        int64
	fromGoddard bool
	size        int
}

func decode(text []byte) (event, error) {
	var r record
	var c channel
	if err := fastjson.Unmarshal(text, &r); err != nil {
		return event{}, err
	}
	if err := fastjson.Unmarshal([]byte(r.Channel), &c); err != nil {
		return event{}, err
	}
	if r.Group == "" || r.ClientID == "" || r.Kind != register && r.Kind != unregister {
		return event{}, errors.New("it lacks a group, a client id or a known heartbeatType")
	}
	member := &Member{
		ConsumerData: body.ConsumerData{
			Group: r.Group, ConsumeType: r.ConsumeType, MessageModel: r.MessageModel, ConsumeFromWhere: r.ConsumeFromWhere, Subscriptions: r.Subscriptions,
		},
		ClientID: r.ClientID, Language: r.Language, Version: protocol.Version(r.Version), Addr: c.Addr, ProxyAddr: c.ProxyAddr,
	}
	return event{member, c, r.Kind == register, r.Time, r.Proxy == goddardProxy, len(text)}, nil
}
