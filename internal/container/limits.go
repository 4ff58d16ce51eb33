// Package container owns what a server must know of the container that it runs in: its
// memory limit, its volumes, and the settings that Apache's operator gives it.
package container

import (
	"cmp"
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// A mount is a line of /proc/self/mountinfo.
type mount struct{ root, point, kind, options string }

func mounts(root fs.FS) (all []mount) {
	text, _ := fs.ReadFile(root, "proc/self/mountinfo") // other systems have none
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
	for line := range strings.Lines(string(text)) {
		before, after, _ := strings.Cut(line, " - ")
		if place, what := strings.Fields(before), strings.Fields(after); len(place) > 4 && len(what) > 1 {
			all = append(all, mount{unescape(place[3]), unescape(place[4]), what[0], what[len(what)-1]})
		}
	}
	return all
}

func within(name, dir string) bool {
	return name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

func listed(list, item string) bool { return strings.Contains(","+list+",", ","+item+",") }

// Memory returns the bytes that the machine has, or the limit if that is lower. Where
// the system does not say, it assumes 24 GiB, as Java's broker does.
func Memory(root fs.FS) int64 {
	total := int64(24 << 30)
	text, _ := fs.ReadFile(root, "proc/meminfo")
	if words := strings.Fields(string(text)); len(words) > 1 && words[0] == "MemTotal:" {
		if kib, err := strconv.ParseInt(words[1], 10, 40); err == nil && kib > 0 {
			total = kib << 10
		}
	}
	return min(total, cmp.Or(MemoryLimit(root), total))
}

// MemoryLimit returns the lowest limit of this process's control group and those above
// it, in bytes, or 0. root is the machine's file system.
func MemoryLimit(root fs.FS) (lowest int64) {
	const unlimited = 1 << 60 // version 1 gives a huge number for none
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(parts) < 3 {
			continue
		}
		for _, m := range mounts(root) {
			var file string
			switch {
			case !within(parts[2], m.root):
				continue
			case m.kind == "cgroup2" && parts[1] == "":
				file = "memory.max"
			case m.kind == "cgroup" && listed(parts[1], "memory") && listed(m.options, "memory"):
				file = "memory.limit_in_bytes"
			default:
				continue
			}
			for group := path.Join("/", strings.TrimPrefix(parts[2], m.root)); ; group = path.Dir(group) {
				text, _ := fs.ReadFile(root, path.Join(".", m.point, group, file))
				if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && limit > 0 && limit < unlimited && (lowest == 0 || limit < lowest) {
					lowest = limit
				}
				if group == "/" {
					break
				}
			}
		}
	}
	return lowest
}

// Ephemeral reports whether a folder, given without links, goes when this container does.
func Ephemeral(root fs.FS, getenv func(string) string, dir string) bool {
	inside := getenv("KUBERNETES_SERVICE_HOST") != ""
	for _, marker := range []string{".dockerenv", "run/.containerenv"} {
		_, err := fs.Stat(root, marker)
		inside = inside || err == nil
	}
	var nearest mount
	for _, m := range mounts(root) {
		if within(dir, m.point) && len(m.point) >= len(nearest.point) {
			nearest = m
		}
	}
	return inside && (nearest.point == "/" || nearest.kind == "tmpfs")
}
