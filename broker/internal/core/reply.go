package core

// Request-reply: a responder's message is pushed to the client that asked, and then stored.

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	pushTimeout = 10 * time.Second
	// maxPushing limits the bytes of replies on their way to clients. Each has a goroutine
	// of its own, so that clients that hang hold up no other request.
	maxPushing   = 32 << 20
	pushOverhead = 8 << 10
)

// A ReplyReceipt answers a responder.
type ReplyReceipt struct {
	// Err is nil if the client that asked took the reply, whatever the store did.
	Err   error
	Queue int32
	// Stored says whether ID and QueueOffset mean anything.
	Stored      bool
	ID          message.OffsetID
	QueueOffset int64
}

// Reply takes a responder's message. Unless it fails, it calls done later, on another goroutine.
func (p *Producer) Reply(c *Caller, producerGroup []byte, m *Message, done func(ReplyReceipt)) error {
	cfg := p.settings.Get()
	topic, exists := p.topicOf(m)
	// Anyone may answer on the cluster's own topic for replies, as on Java on any topic.
	var needed acl.Resource
	if topic.Name != cfg.BrokerClusterName+"_REPLY_TOPIC" {
		needed = onTopic(topic.Name)
	}
	err := p.admitToSend(c, needed)
	// A client that asked through a former master may not be connected to the new one yet.
	if IsNotMaster(err) && m.StaleRoute && exists && p.clients.Producer(requesterOf(m.Properties)) != nil {
		err = nil
	}
	if err != nil {
		return err
	}
	record, err := p.recordOf(c, m, topic, exists)
	if err != nil {
		return err
	}
	// As on Java, it is stored without its sysFlag, and with nothing added but the region.
	record.Body, record.SysFlag = bytes.Clone(record.Body), 0
	record.Properties = m.Properties.With(message.PropRegion, cfg.RegionID).With(message.PropTraceOn, strconv.FormatBool(cfg.TraceOn))
	opts := optionsOf(record.Properties)
	if err := p.checkStorable(&record, &opts); err != nil {
		return err
	}
	size := min(int64(record.Size()+pushOverhead), maxPushing)
	if !p.pushing.TryAcquire(size) {
		return protocol.Errorf(protocol.SystemBusy, "%d MiB of replies are waiting for clients, which is the limit", maxPushing>>20)
	}
	push := clients.Reply{
		Record: record, ProducerGroup: bytes.Clone(producerGroup),
		Template: bytes.Clone(m.Template), TemplateQueues: m.TemplateQueues, UnitMode: m.UnitMode,
	}
	push.Queue, push.SysFlag, push.StoreHost, push.StoreTime = m.Queue, m.SysFlag, c.storeHost(cfg), p.clock.Now().UnixMilli()
	push.Properties = record.Properties.With("PUSH_REPLY_TIME", strconv.FormatInt(push.StoreTime, 10))
	go func() {
		defer p.pushing.Release(size)
		done(p.pushAndStore(&push, &record))
	}()
	return nil
}

func (p *Producer) pushAndStore(push *clients.Reply, record *message.Record) ReplyReceipt {
	receipt := ReplyReceipt{Queue: record.Queue}
	if err := p.push(push); err != nil {
		receipt.Err = protocol.Errorf(protocol.SystemError, "the reply was not delivered: %v", err)
	}
	if !p.settings.Get().StoreReplyMessageEnable || !p.role.IsMaster() {
		return receipt
	}
	if err := p.appender.Append(record); err != nil {
		p.log.Error("a reply was not stored", "topic", record.Topic, "error", err)
		return receipt
	}
	receipt.Stored, receipt.QueueOffset = true, record.QueueOffset
	receipt.ID = message.OffsetID{Host: push.StoreHost, LogOffset: record.LogOffset}
	return receipt
}

func requesterOf(reply message.Properties) string { return string(reply.Get("REPLY_TO_CLIENT")) }

func (p *Producer) push(reply *clients.Reply) error {
	clientID := requesterOf(reply.Properties)
	peer := p.clients.Producer(clientID)
	if peer == nil {
		return fmt.Errorf("its REPLY_TO_CLIENT, %.255q, is no producer that is connected", clientID)
	}
	ctx, cancel := context.WithTimeout(context.Background(), pushTimeout)
	defer cancel()
	return peer.PushReply(ctx, reply)
}

// Drain is for a broker that stops, once its clients have gone. It returns when no reply is on its way.
func (p *Producer) Drain() {
	_ = p.pushing.Acquire(context.Background(), maxPushing) // every push ends by its timeout
}
