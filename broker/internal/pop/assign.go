package pop

import (
	"slices"

	"github.com/goddard-mq/goddard/protocol/body"
)

// Assign returns a member's queues, or nil for a strategy that brokers do not
// have. Queues and members are sorted, so every broker gives the same answer.
func Assign(queues []body.MessageQueue, members []string, member, strategy string, setting body.ModeSetting) []body.MessageQueue {
	if strategy != "AVG" && strategy != "AVG_BY_CIRCLE" {
		return nil
	}
	index, count, shares := slices.Index(members, member), len(members), 0
	mine := []body.MessageQueue{}
	if setting.Mode == body.ModePop {
		shares = int(setting.Share)
		if shares <= 0 || shares >= count-1 {
			for _, queue := range queues {
				queue.QueueID = -1
				mine = append(mine, queue)
			}
			return slices.Compact(mine)
		}
	}
	switch {
	case len(queues) == 0 || member == "":
		return nil
	case index < 0:
		return mine
	case shares > 0 && count > len(queues):
		return append(mine, queues[index%len(queues)])
	}
	for i, queue := range queues {
		owner := i % count
		if strategy == "AVG" {
			owner = runOwner(i, len(queues), count)
		}
		if (owner-index+count)%count <= shares { // its own, and those of the members after it
			mine = append(mine, queue)
		}
	}
	return mine
}

// runOwner returns who gets item i when each member gets one run, the longer runs first.
func runOwner(i, items, members int) int {
	short, longer := items/members, items%members
	if inLonger := longer * (short + 1); i >= inLonger {
		return longer + (i-inLonger)/short
	}
	return i / (short + 1)
}
