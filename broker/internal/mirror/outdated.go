package mirror

import "github.com/goddard-mq/goddard/broker/internal/offsets"

// maxOutdated limits the keys that an outdated set tells apart.
const maxOutdated = 100_000

// outdated names the offsets that a deletion or a reset may have changed since the master
// was last asked for all of them. That copy must not bring the old ones back, but the rest
// of it is good, so steady changes do not keep a slave from the other groups' offsets.
type outdated struct {
	// A key without a group stands for all of its topic, and one without a topic for all of its group.
	keys map[offsets.Key]struct{}
	all  bool
}

func (o *outdated) add(key offsets.Key) {
	if o.keys == nil {
		o.keys = map[offsets.Key]struct{}{}
	}
	if len(o.keys) < maxOutdated {
		o.keys[key] = struct{}{}
	} else {
		o.all = true
	}
}

func (o *outdated) has(key offsets.Key) bool {
	_, itself := o.keys[key]
	_, topic := o.keys[offsets.Key{Topic: key.Topic}]
	_, group := o.keys[offsets.Key{Group: key.Group}]
	return o.all || itself || topic || group
}
