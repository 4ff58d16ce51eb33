package groups

import (
	"fmt"
	"maps"

	"github.com/goddard-mq/goddard/protocol/body"
)

// maxForbidden limits the pairs of a group and a topic that it may not read.
const maxForbidden = 200_000

// MayRead reports whether a group has not been forbidden a topic.
func (t *Table) MayRead(group, topic string) bool {
	c := t.file.Get(group)
	if c == nil {
		return true
	}
	denied := c.Forbidden[topic]
	return denied < 0 || !body.Perm(denied).Has(body.PermRead)
}

// SetReadable lets a group read a topic, or forbids it to.
func (t *Table) SetReadable(group, topic string, readable bool) error {
	changed, err := t.file.Change(func() (*edit, error) {
		if t.MayRead(group, topic) == readable {
			return nil, nil
		}
		if !readable && t.bans.Load() >= maxForbidden {
			return nil, fmt.Errorf("a broker holds at most %d bans of a group from a topic", maxForbidden)
		}
		c, _ := t.Export(group)
		denied := map[string]int32{}
		maps.Copy(denied, c.Forbidden)
		denied[topic] = max(denied[topic], 0) ^ int32(body.PermRead)
		if denied[topic] == 0 {
			delete(denied, topic)
		}
		c.Forbidden = denied
		return editOf(c), nil
	})
	if changed {
		t.log.Info("a group's right to a topic changed", "group", group, "topic", topic, "readable", readable)
	}
	return err
}
