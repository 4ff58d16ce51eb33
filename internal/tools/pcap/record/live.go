package record

import (
	"fmt"

	"golang.org/x/net/bpf"
)

// maxPorts keeps every jump of the filter within its one byte.
const maxPorts = 100

// DLedgerPort is the usual port in dLegerPeers. That key has no default.
const DLedgerPort = 40911

// DefaultPorts are those of a name server, a broker's VIP, main and replication ports, a proxy's
// two ports, and the three DLedger ports of Apache's sample group.
func DefaultPorts() []uint16 {
	return []uint16{9876, 10909, 10911, 10912, 8080, 8081, DLedgerPort, DLedgerPort + 1, DLedgerPort + 2}
}

// filter returns a program for the kernel that passes the TCP segments, of IPv4
// or IPv6, to or from one of the ports. With no ports it passes all TCP.
func filter(ports []uint16) ([]bpf.Instruction, error) {
	if len(ports) > maxPorts {
		return nil, fmt.Errorf("%d ports are more than the limit of %d", len(ports), maxPorts)
	}
	const tcp, ipv6Header = 6, 40
	drop, keep := bpf.RetConstant{}, bpf.RetConstant{Val: snapLength}
	program := []bpf.Instruction{
		bpf.LoadAbsolute{Off: 0, Size: 1},
		bpf.ALUOpConstant{Op: bpf.ALUOpShiftRight, Val: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: 4, SkipFalse: 3},
		bpf.LoadMemShift{Off: 0},
		bpf.LoadAbsolute{Off: 9, Size: 1},
		bpf.Jump{Skip: 3},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: 6, SkipFalse: 3},
		bpf.LoadConstant{Dst: bpf.RegX, Val: ipv6Header},
		bpf.LoadAbsolute{Off: 6, Size: 1},
		// A holds the protocol, and X the length of the IP header.
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: tcp, SkipTrue: 1},
		drop,
	}
	if len(ports) == 0 {
		return append(program, keep), nil
	}
	end := len(program) + 2*(1+len(ports))
	for _, offset := range []uint32{0, 2} {
		program = append(program, bpf.LoadIndirect{Off: offset, Size: 2})
		for _, port := range ports {
			program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(port), SkipTrue: uint8(end - len(program))})
		}
	}
	return append(program, drop, keep), nil
}
