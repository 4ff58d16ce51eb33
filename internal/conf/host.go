package conf

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
)

func hostName() string {
	if name, err := os.Hostname(); err == nil && name != "" {
		return name
	}
	return "DEFAULT_BROKER"
}

// localAddress returns the address that Java would advertise.
func localAddress() string {
	interfaces, _ := net.Interfaces() // with none, loopback is the answer
	var candidates []netip.Addr
	// The JVM lists interfaces, and each one's addresses, last first.
	for _, nic := range slices.Backward(interfaces) {
		if nic.Flags&net.FlagRunning == 0 || nic.Flags&net.FlagPointToPoint != 0 || isBridge(nic.Name) {
			continue
		}
		addrs, _ := nic.Addrs()
		for _, addr := range slices.Backward(addrs) {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
				candidates = append(candidates, prefix.Addr())
			}
		}
	}
	return chooseAddress(candidates).String()
}

func isBridge(name string) bool {
	_, err := os.Stat(filepath.Join("/sys/class/net", name, "bridge"))
	return err == nil
}

// chooseAddress prefers the first public IPv4 address, then the last private
// one, then an IPv6 address. Unlike Java it passes over link-local IPv6
// addresses, which no client can dial without naming an interface.
func chooseAddress(candidates []netip.Addr) netip.Addr {
	var private, v6 netip.Addr
	for _, addr := range candidates {
		switch {
		case addr.IsLoopback():
		case addr.Is4() && !addr.IsPrivate():
			return addr
		case addr.Is4():
			private = addr
		case !v6.IsValid() && !addr.IsLinkLocalUnicast():
			v6 = addr
		}
	}
	switch {
	case private.IsValid():
		return private
	case v6.IsValid():
		return v6
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}
