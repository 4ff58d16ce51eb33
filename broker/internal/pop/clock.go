package pop

// Times are milliseconds. Those in records and handles are by the wall clock, as
// Java's are. The ledger's own are steady, so that invisibility keeps its length
// when the wall clock is stepped.

import (
	"math"
	"time"

	"github.com/goddard-mq/goddard/protocol/message"
)

func (cfg *Config) wall() int64 { return cfg.Clock.Now().UnixMilli() }

func (cfg *Config) steady() int64 { return cfg.Clock.Steady().UnixMilli() }

// offset returns how far the wall clock is ahead of steady time.
func (cfg *Config) offset() int64 { return cfg.Clock.Offset().Milliseconds() }

// steadyOf converts a time that was by the wall clock when the record at logOffset was stored.
func (cfg *Config) steadyOf(wall, logOffset int64) int64 {
	_, stepped := cfg.Store.Stepped(logOffset)
	return wall + stepped - cfg.offset()
}

// postpone has the timer wheel hold a record until a steady time.
func (cfg *Config) postpone(record *message.Record, until int64) {
	wait := min(until-cfg.steady(), math.MaxInt64/int64(2*time.Millisecond))
	cfg.Postpone(record, time.Duration(wait)*time.Millisecond)
}
