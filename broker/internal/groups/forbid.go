package groups

import (
	"fmt"
	"maps"

	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/protocol/body"
)

// maxForbidden limits the pairs of a group and a topic that it may not read.
const maxForbidden = 200_000

// SetReadable lets a group read a topic, or forbids it to.
func (t *Table) SetReadable(group, topic string, readable bool) error {
	changed, err := t.file.Change(t.changes, func(old *body.GroupTable) (*body.GroupTable, []changes.Key, error) {
		if t.MayRead(group, topic) == readable {
			return nil, nil, nil
		}
		denied, pairs := map[string]int32{}, 0
		maps.Copy(denied, old.Forbidden[group])
		denied[topic] = max(denied[topic], 0) ^ int32(body.PermRead)
		if denied[topic] == 0 {
			delete(denied, topic)
		}
		next := successor(old)
		next.Forbidden = map[string]map[string]int32{}
		for name, topics := range old.Forbidden {
			next.Forbidden[name] = topics
			pairs += len(topics)
		}
		if !readable && pairs >= maxForbidden {
			return nil, nil, fmt.Errorf("a broker holds at most %d bans of a group from a topic", maxForbidden)
		}
		next.Forbidden[group] = denied
		if len(denied) == 0 {
			delete(next.Forbidden, group)
		}
		return next, []changes.Key{Key(group)}, nil
	})
	if changed {
		t.log.Info("a group's right to a topic changed", "group", group, "topic", topic, "readable", readable)
	}
	return err
}
