package core

// Transactions: a half message's outcome, and checking one again.
//
// Unlike Java, a second outcome is refused, where a second commit would deliver
// the message twice.

import (
	"time"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/txn"
)

// A MessageRef names a stored message.
type MessageRef struct {
	LogOffset int64
	// Topic, unless empty, is where the caller says that it is. The caller needs the
	// right on that topic, and on the message's own.
	Topic string
}

// TransactionEnd is a producer's word on a half message.
type TransactionEnd struct {
	txn.Outcome
	// Topic is as in a MessageRef.
	Topic string
	// Unknown says that the producer does not know the outcome yet. Nothing happens.
	Unknown bool
}

// AwaitHalf returns nil unless the half message at an offset cannot be read yet, as when
// it was acknowledged before its slaves had it. The caller runs wait before EndTransaction.
func (p *Producer) AwaitHalf(logOffset int64) (wait func() error) {
	if !p.appender.IsHidden(logOffset) {
		return nil
	}
	return p.appender.WaitVisible
}

// AwaitCopyOfHalf is AwaitHalf for a former master, which may have forwarded the half
// message and not have copied it yet.
func (p *Producer) AwaitCopyOfHalf(logOffset int64) (wait func() error) {
	const patience, period = time.Second, 2 * time.Millisecond
	isCopied := func() bool { return logOffset < p.store.Marks().Visible }
	if isCopied() {
		return nil
	}
	return func() error {
		for began := time.Now(); !isCopied() && time.Since(began) < patience; {
			time.Sleep(period)
		}
		return nil
	}
}

// EndTransaction commits or rolls back. It does not wait until that is safe: waitSafe,
// unless nil, does.
func (p *Producer) EndTransaction(c *Caller, end TransactionEnd) (waitSafe func() error, err error) {
	if err := p.admitForMessage(c, acl.Pub, acl.Rights, MessageRef{end.LogOffset, end.Topic}); err != nil || end.Unknown {
		return nil, err
	}
	if err := p.transactions.End(end.Outcome); err != nil || !p.appender.Waits() {
		return nil, err
	}
	return p.appender.WaitSafe, nil
}

// ResumeCheck has a half message checked again, even one whose checks had run out.
func (p *Producer) ResumeCheck(c *Caller, half MessageRef) error {
	if err := p.admitForMessage(c, acl.Update, acl.Admin, half); err != nil {
		return err
	}
	if err := p.transactions.Resume(half.LogOffset); err != nil {
		return err
	}
	return p.appender.WaitSafe()
}

func (p *Producer) admitForMessage(c *Caller, actions acl.Action, level acl.Level, ref MessageRef) error {
	stored, err := p.onMessage(c, ref.LogOffset)
	if err != nil {
		return err
	}
	return p.admitOnMaster(c, actions, level, ifNamed(onTopic(ref.Topic)), stored)
}
