package ha

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/store/vfs"
)

// claimSuffix names the file that holds an id until the controller has granted it.
const claimSuffix = "-temp"

// identity is what brokerIdentity holds. Only a claim has the code, by which the
// controller knows a repeated request for its id.
type identity struct {
	header.BrokerGroup
	id   int64
	code string
}

func parseIdentity(text string) (identity, error) {
	parts := strings.SplitN(strings.TrimSpace(text), "#", 4)
	if len(parts) < 3 {
		return identity{}, fmt.Errorf("%.80q is not CLUSTER#BROKER#ID", text)
	}
	id, err := strconv.ParseInt(parts[2], 10, 64)
	if err != nil || id <= 0 {
		return identity{}, fmt.Errorf("%.20q is not a broker id", parts[2])
	}
	return identity{header.BrokerGroup{ClusterName: parts[0], BrokerName: parts[1]}, id, strings.Join(parts[3:], "")}, nil
}

func (i identity) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s#%s#%d#%s", i.ClusterName, i.BrokerName, i.id, i.code), "#")
}

// loadIdentity finds the id that was granted, or else one that was claimed, or none.
func (m *Member) loadIdentity() error {
	if strings.Contains(m.Group.ClusterName+m.Group.BrokerName, "#") {
		return errors.New("in controller mode, brokerClusterName and brokerName cannot hold a #")
	}
	for _, suffix := range []string{"", claimSuffix} {
		path := m.Settings.StorePathBrokerIdentity + suffix
		data, err := vfs.ReadFile(m.FS, path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var found identity
		if err == nil {
			found, err = parseIdentity(string(data))
		}
		if err == nil && found.BrokerGroup != m.Group {
			err = fmt.Errorf("it belongs to broker %.80q of cluster %.80q", found.BrokerName, found.ClusterName)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if suffix == "" {
			m.self.Store(found.id)
		} else {
			m.claim = found
		}
		return nil
	}
	return nil
}

// obtainID claims an id on disk before it asks for it, so that a crash wastes none.
func (m *Member) obtainID(ctx context.Context) error {
	path := m.Settings.StorePathBrokerIdentity
	if m.claim.id == 0 {
		var next header.NextBrokerIDReply
		if err := m.ask(ctx, protocol.ControllerGetNextBrokerID, &m.Group, nil, &next, nil); err != nil {
			return err
		}
		claim := identity{m.Group, next.NextBrokerID, fmt.Sprint(m.Addr(), ";", time.Now().UnixMilli())}
		if err := errors.Join(vfs.MkdirAll(m.FS, filepath.Dir(path)), vfs.WriteFile(m.FS, path+claimSuffix, []byte(claim.String()))); err != nil {
			return err
		}
		m.claim = claim
	}
	err := m.ask(ctx, protocol.ControllerApplyBrokerID, &header.ApplyBrokerID{BrokerGroup: m.Group, BrokerID: m.claim.id, CheckCode: m.claim.code}, nil, nil, nil)
	if codeOf(err) == protocol.ControllerBrokerIDInvalid { // another broker was quicker
		m.claim = identity{}
	}
	if err != nil {
		return err
	}
	if err := vfs.WriteFile(m.FS, path, []byte(identity{BrokerGroup: m.Group, id: m.claim.id}.String())); err != nil {
		return err
	}
	m.self.Store(m.claim.id)
	m.Log.Info("the controller gave this broker an id", "id", m.claim.id)
	return m.FS.Remove(path + claimSuffix)
}

// loseID is for a broker whose id the controller does not know, or which another broker has
// taken. With nothing in its log it claims a new one. Otherwise an operator must choose.
func (m *Member) loseID(taken bool) error {
	if m.self.Load() == 0 {
		return nil
	}
	empty := m.Store.End() == 0
	if (taken || empty) && m.seat.Load().Master != 0 {
		m.vacate()
	}
	if !empty {
		return nil
	}
	if err := errors.Join(m.Epochs.set(nil), m.roster.drop(), m.FS.Remove(m.Settings.StorePathBrokerIdentity)); err != nil {
		return err
	}
	m.Log.Warn("this broker's log is empty, so it gives up its id and claims another", "id", m.self.Load())
	m.audible.Store(false)
	m.self.Store(0)
	m.claim, m.registered, m.startEpoch = identity{}, "", -1
	m.take(Term{}, nil)
	return nil
}
