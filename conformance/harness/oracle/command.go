package oracle

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
)

const loopback = "127.0.0.1"

// A Server is an implementation of RocketMQ's servers: [Java] or [Goddard].
type Server interface {
	// Name is "java-" and a version, or "goddard".
	Name() string
	NameServer(Node) Command
	Broker(Node) Command
}

// Settings are the keys and values of a server's config file.
type Settings map[string]string

// A Node says where one process lives.
type Node struct {
	// Dir is an absolute path, as the process will see it. Everything that
	// the process writes goes under it: a broker's store is Dir/store.
	Dir string
	// Host is the address that a server binds and advertises. The default
	// is 127.0.0.1. Java 4.x, and the replication port of 5.x, bind every
	// interface whatever this says.
	Host string
	// Port is a server's main port. A broker also takes Port-2 and Port+1.
	Port int
	// NameServers are the addresses that a broker or a client is given.
	NameServers []string
	// Settings override those that the other fields imply.
	Settings Settings
}

// Addr is the address that clients dial.
func (n Node) Addr() string { return net.JoinHostPort(n.host(), strconv.Itoa(n.Port)) }

func (n Node) host() string { return cmp.Or(n.Host, loopback) }

// A Command is all that it takes to run a process, here or in a container.
type Command struct {
	// Program is "java" or the path of a binary.
	Program string
	Args    []string
	// Env holds KEY=value pairs to add to the environment.
	Env []string
	// Dir is the working directory.
	Dir string
	// Files maps a slash-separated path under Dir to the text it must hold.
	Files map[string]string
	// BootLine is text that the process prints once it is ready, if any.
	BootLine string
	// BootTimeout is how long that may take, if not the usual three minutes.
	BootTimeout time.Duration
}

// WriteFiles writes c.Files under dir, which is c.Dir or is mounted there.
func (c Command) WriteFiles(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, text := range c.Files {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// newCommand keeps the caller's own RocketMQ environment from the process.
func newCommand(program string, n Node) Command {
	return Command{Program: program, Dir: n.Dir, Files: map[string]string{}, Env: []string{
		"ROCKETMQ_HOME=" + n.Dir,
		"NAMESRV_ADDR=" + strings.Join(n.NameServers, ";"),
		"JAVA_OPT=",
		"JAVA_OPT_EXT=",
	}}
}

func (c Command) asNameServer(n Node) Command {
	bootLine := "The Name Server boot success"
	if n.Settings["enableControllerInNamesrv"] == "true" {
		bootLine = "The ControllerManager boot success" // it follows the other
	}
	return c.withConfig(n, "conf/namesrv.conf", bootLine, Settings{
		"kvConfigPath": n.Dir + "/namesrv/kvConfig.json",
	})
}

func (c Command) asBroker(n Node) Command {
	settings := Settings{
		"brokerName": "broker-a",
		// Each of these two otherwise names an address found on the machine.
		"brokerIP1":        n.host(),
		"brokerIP2":        n.host(),
		"haListenPort":     strconv.Itoa(n.Port + 1),
		"storePathRootDir": n.Dir + "/store",
	}
	if len(n.NameServers) > 0 {
		settings["namesrvAddr"] = strings.Join(n.NameServers, ";")
	}
	return c.withConfig(n, "conf/broker.conf", "] boot success", settings)
}

func (c Command) withConfig(n Node, file, bootLine string, settings Settings) Command {
	settings["bindAddress"] = n.host()
	settings["listenPort"] = strconv.Itoa(n.Port)
	maps.Copy(settings, n.Settings)
	c.Files[file] = settings.String()
	c.Args = append(c.Args, "-c", n.Dir+"/"+file)
	c.BootLine = bootLine
	return c
}

// String returns the settings as a .properties file, sorted by key.
func (s Settings) String() string {
	var b strings.Builder
	for _, key := range slices.Sorted(maps.Keys(s)) {
		fmt.Fprintf(&b, "%s=%s\n", escape(key, ` \=:#!`), escape(s[key], ` \`))
	}
	return b.String()
}

// escape leaves only ASCII, because Java reads the file as Latin-1.
func escape(text, special string) string {
	var b strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		switch {
		case unit < ' ' || unit > '~':
			fmt.Fprintf(&b, `\u%04x`, unit)
		case strings.ContainsRune(special, rune(unit)):
			b.Write([]byte{'\\', byte(unit)})
		default:
			b.WriteByte(byte(unit))
		}
	}
	return b.String()
}
