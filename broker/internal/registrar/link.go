package registrar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// dialTimeout is short, so that a name server behind a healed partition is found soon.
const dialTimeout = 3 * time.Second

// link is the connection to one name server, which forgets the broker when it closes.
type link struct {
	*Registrar
	addr string
	stop context.CancelFunc
	kick chan struct{}

	// These belong to run.
	conn       *remoting.Conn
	registered content // over conn
	// keeps is what keepsUnlisted found at settingsRead.
	keeps        bool
	settingsRead time.Time

	state sync.Mutex
	round chan struct{} // closed when the next attempt to start has ended
	renew bool          // that attempt is to be like a periodic one
	down  bool          // the last attempt failed
	up    bool          // it worked
}

// ask starts another attempt, and returns its round unless it is likely to fail.
func (l *link) ask(renew bool) <-chan struct{} {
	l.state.Lock()
	defer l.state.Unlock()
	l.renew = l.renew || renew
	wakeup.Send(l.kick)
	if l.down {
		return nil
	}
	return l.round
}

func (l *link) run(ctx context.Context) {
	defer l.unregister()
	var due, beat <-chan time.Time
	for retry, renew := firstRetry, true; ; {
		var lost <-chan struct{}
		renewed, ok := l.attempt(ctx, renew)
		if !ok {
			due, beat, retry = time.After(retry), nil, min(2*retry, lastRetry)
		} else if renewed { // so a stream of changes does not put the period off
			due, beat, retry = time.After(min(l.cfg.Period, maxPeriod)), nil, firstRetry
		}
		if ok && l.conn != nil {
			lost = l.conn.Done()
			if beat == nil {
				beat = time.Tick(l.cfg.Heartbeat)
			}
		}
		for waiting := true; waiting; {
			renew = true
			select {
			case <-ctx.Done():
				return
			case <-beat:
				h := header.QueryDataVersion{BrokerIdentity: l.Identity().Header.BrokerIdentity}
				_ = l.conn.Notify(protocol.NewRequest(protocol.BrokerHeartbeat, header.Encode(&h), nil)) // a failure closes the connection
				continue
			case <-l.kick:
				renew = !ok
			case <-lost:
				time.Sleep(firstRetry) // a name server that hangs up on us must not make us spin
			case <-due:
			}
			waiting = false
		}
	}
}

// attempt registers once, and logs when the name server comes or goes. Unless it is to
// renew the registration, the changes to the topics may do.
func (l *link) attempt(ctx context.Context, renew bool) (renewed, ok bool) {
	fresh := l.conn == nil || l.conn.Err() != nil
	l.state.Lock()
	round := l.round
	renew = renew || l.renew || fresh
	l.round, l.renew = make(chan struct{}), false
	l.state.Unlock()
	defer close(round)

	if l.Identity().Withheld {
		return renew, true
	}
	err := l.register(ctx, fresh, renew)
	if ctx.Err() != nil {
		return renew, false
	}
	if _, refused := errors.AsType[*protocol.Error](err); err != nil && !refused && l.conn != nil {
		l.conn.Abort(remoting.ErrClosed) // it may be half dead
	}
	l.state.Lock()
	defer l.state.Unlock()
	switch {
	case err != nil && !l.down:
		l.cfg.Log.Warn("cannot register with a name server; trying until it works", "nameServer", l.addr, "error", err)
	case err == nil && (fresh || l.down):
		l.cfg.Log.Info("registered with a name server", "nameServer", l.addr)
	}
	l.down, l.up = err != nil, err == nil
	return renew, err == nil
}

func (l *link) register(ctx context.Context, fresh, renew bool) (err error) {
	if fresh {
		dialling, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		l.registered, l.settingsRead = content{}, time.Time{}
		if l.conn, err = remoting.Dial(dialling, l.addr, l.cfg.Remoting, nil); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, l.cfg.Timeout)
	defer cancel()
	if !renew {
		if done, err := l.registerChanges(ctx); done {
			return err
		}
	}
	table, serial := l.cfg.Topics.Snapshot()
	now := content{l.Identity(), serial, table.DataVersion}
	if now.Withheld { // since this attempt began, and the table may be the next master's by now
		return nil
	}
	// A slave learns its master only from the reply to a registration.
	if !l.cfg.Force && now == l.registered && now.Header.BrokerID == 0 && l.hasVersion(ctx, now.version()) {
		return nil
	}
	// An address that was left to expire would take the connection with it.
	if old := l.registered.Identity; old != nil && old.Header.BrokerAddr != now.Header.BrokerAddr {
		l.leave(ctx, old)
	}
	return l.send(ctx, now, l.registration(now, table))
}

// send makes a registration, and takes what the reply says.
func (l *link) send(ctx context.Context, now content, registration *protocol.Frame) error {
	resp, err := l.call(ctx, registration)
	if err != nil {
		return err
	}
	l.registered = now
	var master header.RegisterBrokerReply
	if header.Decode(resp.Fields, &master) == nil && master.MasterAddr != "" && l.cfg.Master != nil {
		l.cfg.Master(master.MasterAddr, master.HAServerAddr)
	}
	if len(resp.Body) > 0 {
		var ordered body.KVTable
		if err := fastjson.Unmarshal(resp.Body, &ordered); err != nil {
			return fmt.Errorf("its order topics: %w", err)
		}
		if len(ordered.Table) > 0 && l.cfg.OrderTopics(ordered.Table) {
			l.Prompt()
		}
	}
	return nil
}

// hasVersion asks whether the name server has these topics, which also tells it
// that the broker is alive.
func (l *link) hasVersion(ctx context.Context, version body.DataVersion) bool {
	h := header.QueryDataVersion{BrokerIdentity: l.Identity().Header.BrokerIdentity}
	resp, err := l.call(ctx, protocol.NewRequest(protocol.QueryDataVersion, header.Encode(&h), fastjson.Marshal(&version)))
	var reply header.QueryDataVersionReply
	return err == nil && header.Decode(resp.Fields, &reply) == nil && !reply.Changed
}

func (l *link) call(ctx context.Context, req *protocol.Frame) (*protocol.Frame, error) {
	resp, err := l.conn.Call(ctx, req)
	if err != nil {
		return nil, err
	}
	return resp, resp.Err()
}

func (l *link) unregister() {
	l.state.Lock()
	l.down = true
	close(l.round)
	l.state.Unlock()
	if l.conn == nil || l.conn.Err() != nil {
		return
	}
	defer l.conn.Abort(remoting.ErrClosed)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	l.leave(ctx, cmp.Or(l.registered.Identity, l.Identity()))
}

func (l *link) leave(ctx context.Context, as *Identity) {
	h := header.UnregisterBroker{BrokerIdentity: as.Header.BrokerIdentity}
	if _, err := l.call(ctx, protocol.NewRequest(protocol.UnregisterBroker, header.Encode(&h), nil)); err != nil {
		l.cfg.Log.Warn("cannot unregister from a name server", "nameServer", l.addr, "error", err)
	}
}
