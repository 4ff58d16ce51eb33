package header

import (
	"fmt"
	"net"
	"strconv"
	"strings"
)

// MaxListeners limits a list of listeners.
const MaxListeners = 16

// Listener is an address under a name. The name stands for a network that
// clients are on, and is the same on all the servers of a cluster.
type Listener struct{ Name, Addr string }

// Listeners is written name://host:port;name://host:port, in settings and in
// [RegisterBroker]. It is Goddard's own.
type Listeners []Listener

// ParseListeners reads what String wrote. An IPv6 address needs its brackets.
func ParseListeners(text string) (list Listeners, err error) {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	madeOf := func(s string, most int, punctuation string) bool {
		return s != "" && len(s) <= most && strings.Trim(s, alphanumeric+punctuation) == ""
	}
	for item := range strings.SplitSeq(text, ";") {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		name, addr, _ := strings.Cut(item, "://")
		host, digits, err := net.SplitHostPort(addr)
		port, _ := strconv.Atoi(digits)
		if err != nil || !madeOf(name, 64, "_-") || !madeOf(host, 255, "_-.:") || port < 1 || port > 65535 {
			return nil, fmt.Errorf("listener %.80q is not name://host:port", item)
		}
		if list = append(list, Listener{name, net.JoinHostPort(host, strconv.Itoa(port))}); len(list) > MaxListeners {
			return nil, fmt.Errorf("there are over %d listeners", MaxListeners)
		}
	}
	return list, nil
}

func (list Listeners) String() string {
	items := make([]string, len(list))
	for i, l := range list {
		items[i] = l.Name + "://" + l.Addr
	}
	return strings.Join(items, ";")
}

// Addr returns the first address under a name, or "".
func (list Listeners) Addr(name string) string {
	for _, l := range list {
		if l.Name == name {
			return l.Addr
		}
	}
	return ""
}
