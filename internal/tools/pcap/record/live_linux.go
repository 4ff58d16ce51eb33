package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// socketBuffer is how much the kernel keeps while the file's disk is slow.
const socketBuffer = 64 << 20

// Live starts to capture the TCP packets that have one of the ports, or all if
// there are none, on an interface or on "any". stop writes those still queued,
// and returns how many the kernel dropped for want of room.
//
// pcapgo's handle would not do: it takes one interface, sees each loopback
// packet twice, and cannot be interrupted.
func Live(file *File, device string, ports []uint16) (stop func() (dropped int, err error), err error) {
	fd, err := packetSocket(device, ports)
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("live capture needs root or CAP_NET_RAW, and the relay needs neither: %w", err)
	} else if err != nil {
		return nil, err
	}
	socket := os.NewFile(uintptr(fd), "packet socket")
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	r := &packetReader{file: file, packet: make([]byte, snapLength), control: make([]byte, 64)}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for r.err == nil && raw.Read(func(fd uintptr) bool { return r.read(int(fd)) }) == nil {
			continue
		}
	}()
	return func() (int, error) {
		_ = socket.SetReadDeadline(time.Now())
		<-ended
		// On a busy network the queue would otherwise never empty.
		_ = attach(fd, []bpf.Instruction{bpf.RetConstant{}})
		for r.err == nil && r.read(fd) {
			continue
		}
		stats, err := unix.GetsockoptTpacketStats(fd, unix.SOL_PACKET, unix.PACKET_STATISTICS)
		return int(stats.Drops), errors.Join(r.err, err, socket.Close())
	}, nil
}

func packetSocket(device string, ports []uint16) (int, error) {
	program, err := filter(ports)
	if err != nil {
		return 0, err
	}
	all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	where := &unix.SockaddrLinklayer{Protocol: all}
	if device != "any" {
		found, err := net.InterfaceByName(device)
		if err != nil {
			return 0, fmt.Errorf("interface %q: %w", device, err)
		}
		where.Ifindex = found.Index
	}
	// A datagram socket strips every kind of link header. With protocol 0 it
	// takes nothing until it is bound, and by then it has its filter.
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("packet socket", err)
	}
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, socketBuffer) != nil {
		// Without CAP_NET_ADMIN, this gives as much as net.core.rmem_max allows.
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, socketBuffer)
	}
	err = errors.Join(attach(fd, program), unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1), unix.Bind(fd, where))
	if err != nil {
		return 0, errors.Join(fmt.Errorf("set up the packet socket: %w", err), unix.Close(fd))
	}
	return fd, nil
}

func attach(fd int, program []bpf.Instruction) error {
	assembled, err := bpf.Assemble(program)
	if err != nil {
		return err
	}
	code := make([]unix.SockFilter, len(assembled))
	for i, in := range assembled {
		code[i] = unix.SockFilter{Code: in.Op, Jt: in.Jt, Jf: in.Jf, K: in.K}
	}
	return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]})
}

type packetReader struct {
	file            *File
	packet, control []byte
	err             error
}

// read takes one packet, and reports false if none was queued.
func (r *packetReader) read(fd int) bool {
	length, controlLength, _, from, err := unix.Recvmsg(fd, r.packet, r.control, unix.MSG_TRUNC)
	switch {
	case errors.Is(err, syscall.EAGAIN):
		return false
	case errors.Is(err, syscall.EINTR), errors.Is(err, syscall.ENETDOWN):
		return true
	case err != nil:
		r.err = os.NewSyscallError("read a packet", err)
		return true
	}
	// Loopback shows each packet as it leaves and again as it arrives.
	if link, ok := from.(*unix.SockaddrLinklayer); ok && link.Hatype == unix.ARPHRD_LOOPBACK && link.Pkttype == unix.PACKET_OUTGOING {
		return true
	}
	r.file.mu.Lock()
	defer r.file.mu.Unlock()
	r.file.put(arrival(r.control[:controlLength]), r.packet[:min(length, snapLength)], length)
	return true
}

// arrival reads the kernel's stamp, which is two words of the machine's size.
func arrival(control []byte) time.Time {
	messages, _ := unix.ParseSocketControlMessage(control)
	for _, m := range messages {
		var at unix.Timespec
		if _, err := binary.Decode(m.Data, binary.NativeEndian, &at); err == nil && m.Header.Type == unix.SCM_TIMESTAMPNS {
			return time.Unix(at.Unix())
		}
	}
	return time.Now()
}
