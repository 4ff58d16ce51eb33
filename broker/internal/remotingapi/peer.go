package remotingapi

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/broker/internal/txn"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// peer is a clients.Peer on a connection: the requests that the broker makes of a client.
type peer struct {
	conn       *remoting.Conn
	brokerName string
	spokenFor  atomic.Pointer[netip.AddrPort] // the client of a proxy that is believed, or nil
}

func (p *peer) RemoteAddr() netip.AddrPort {
	if client := p.spokenFor.Load(); client != nil {
		return *client
	}
	return p.conn.RemoteAddr()
}

func (p *peer) Rebalance(group string) error {
	return p.conn.Notify(protocol.NewRequest(protocol.NotifyConsumerIDsChanged, header.Encode(&header.ConsumerGroup{Group: group}), nil))
}

// CheckTransaction names the topic of half messages in its header, as Java does. Only
// the record in the body names the producer's.
func (p *peer) CheckTransaction(check *txn.Check) error {
	id := string(check.Half.Properties.Get(message.PropUniqKey))
	h := header.CheckTransaction{
		Half: header.Half{QueueOffset: check.QueueOffset, LogOffset: check.LogOffset}, Topic: message.HalfTopic, BrokerName: p.brokerName,
		MessageID: id, TransactionID: id, OffsetID: message.OffsetID{Host: check.Half.StoreHost, LogOffset: check.LogOffset}.String(),
	}
	return p.conn.Notify(protocol.NewRequest(protocol.CheckTransactionState, header.Encode(&h), check.Half.AppendTo(nil)))
}

// ResetOffsets picks the body's form as Java does, by the language of whoever asked.
func (p *peer) ResetOffsets(reset *clients.OffsetReset) error {
	var content any = &body.ResetOffsets{Offsets: reset.Offsets}
	if reset.Language == protocol.CPP {
		list := new(body.ResetOffsetList)
		for queue, offset := range reset.Offsets {
			list.Offsets = append(list.Offsets, body.QueueOffset{MessageQueue: queue, Offset: offset})
		}
		content = list
	}
	h := header.ResetOffset{Group: reset.Group, Topic: reset.Topic, Time: reset.Time, Queue: header.Some[int32](-1)}
	return p.conn.Notify(protocol.NewRequest(protocol.ResetConsumerClientOffset, header.Encode(&h), fastjson.Marshal(content)))
}

// PushReply sends the responder's own header on, in its long form.
func (p *peer) PushReply(ctx context.Context, r *clients.Reply) error {
	h := header.Send{
		ProducerGroup: r.ProducerGroup, Topic: []byte(r.Topic), DefaultTopic: r.Template, DefaultQueues: r.TemplateQueues, Queue: r.Queue,
		SysFlag: int32(r.SysFlag), BornTime: r.BornTime, Flag: r.Flag, Properties: r.Properties, ReconsumeTimes: r.ReconsumeTimes, UnitMode: r.UnitMode,
	}
	fields := slices.DeleteFunc(h.Fields(protocol.SendMessage), func(f protocol.Field) bool { return string(f.Key) == "batch" }).
		With("bornHost", javaAddress(r.BornHost)).With("storeHost", javaAddress(r.StoreHost)).With("storeTimestamp", strconv.FormatInt(r.StoreTime, 10))
	resp, err := p.conn.Call(ctx, protocol.NewRequest(protocol.PushReplyMessageToClient, fields, r.Body))
	if err != nil {
		return err
	}
	return resp.Err()
}

// javaAddress has no brackets, which the Go client would not take off.
func javaAddress(at netip.AddrPort) string {
	return at.Addr().String() + ":" + strconv.Itoa(int(at.Port()))
}

func (p *peer) Offsets(ctx context.Context, group, topic string) (map[body.MessageQueue]int64, error) {
	h := header.GroupTopic{Group: group, Topic: topic}
	resp, err := p.conn.Call(ctx, protocol.NewRequest(protocol.GetConsumerStatusFromClient, header.Encode(&h), nil))
	if err != nil {
		return nil, err
	}
	var own body.ConsumerStatus
	err = cmp.Or(resp.Err(), fastjson.Unmarshal(resp.Body, &own))
	return own.Offsets, err
}

func (p *peer) RunningInfo(ctx context.Context, params []clients.Param) (*clients.Answer, error) {
	return answerOf(p.conn.Call(ctx, protocol.NewRequest(protocol.GetConsumerRunningInfo, fieldsOf(params), nil)))
}

func (p *peer) ConsumeDirectly(ctx context.Context, params []clients.Param, m *clients.DirectMessage) (*clients.Answer, error) {
	fields := fieldsOf(params).With("brokerName", p.brokerName)
	if m.TopicSysFlag != nil {
		fields = fields.With("topicSysFlag", strconv.Itoa(int(*m.TopicSysFlag)))
	}
	if m.GroupSysFlag != nil {
		fields = fields.With("groupSysFlag", strconv.Itoa(int(*m.GroupSysFlag)))
	}
	return answerOf(p.conn.CallFrom(ctx, protocol.NewRequest(protocol.ConsumeMessageDirectly, fields, nil), &records{Records: *m.Record}))
}

func answerOf(resp *protocol.Frame, err error) (*clients.Answer, error) {
	if err != nil {
		return nil, err
	}
	return &clients.Answer{Code: resp.Code, Remark: resp.Remark, Language: resp.Language, Params: paramsOf(resp.Fields), Body: resp.Body}, nil
}

// paramsOf and fieldsOf keep nil and empty apart, as a JSON header does.
func paramsOf(fields protocol.Fields) []clients.Param {
	if fields == nil {
		return nil
	}
	params := make([]clients.Param, len(fields))
	for i, f := range fields {
		params[i] = clients.Param{Name: string(f.Key), Value: string(f.Value)}
	}
	return params
}

func fieldsOf(params []clients.Param) protocol.Fields {
	if params == nil {
		return nil
	}
	fields := make(protocol.Fields, len(params))
	for i, p := range params {
		fields[i] = protocol.Field{Key: []byte(p.Name), Value: []byte(p.Value)}
	}
	return fields
}
