package remoting

import (
	"math"
	"syscall"
)

func descriptorLimit() int { return math.MaxInt32 }

func limitUnsent(syscall.RawConn) {}
