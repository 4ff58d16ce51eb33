package launch

// --enable-proxy. Java runs the broker inside Apache's gRPC proxy. Here the proxy is a
// child, in its cluster mode, and neither goes on without the other.

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/logging"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

const (
	proxyFlag     = "--enable-proxy"
	proxyBootLine = "rocketmq-proxy startup successfully"
	// proxyPatience leaves the broker half of the 10 s in which Docker wants a stop.
	proxyPatience = 5 * time.Second
)

type proxy struct {
	*program
	config string // the user's file
	own    string // a copy that names this broker's cluster
	cmd    *exec.Cmd
	up     chan struct{}
	ended  chan struct{}
}

// takeProxyFlags returns nil unless the command line asks for the proxy. With it, as on
// Java, -pc names the proxy's config file.
func (p *program) takeProxyFlags() *proxy {
	if !slices.Contains(p.Args, proxyFlag) {
		return nil
	}
	x := &proxy{program: p, up: make(chan struct{}), ended: make(chan struct{})}
	p.Args = slices.DeleteFunc(slices.Clone(p.Args), func(arg string) bool { return arg == proxyFlag })
	if i := slices.IndexFunc(p.Args, func(arg string) bool { return arg == "-pc" || arg == "--proxyConfigPath" }); i >= 0 && i+1 < len(p.Args) {
		x.config = p.Args[i+1]
		p.Args = slices.Delete(p.Args, i, i+2)
	}
	return x
}

// available says what is missing, before anything has started.
func (x *proxy) available() error {
	jars, _ := os.ReadDir(filepath.Join(x.Getenv(homeEnv), "lib"))
	if x.scripted() && slices.ContainsFunc(jars, func(jar os.DirEntry) bool { return strings.HasPrefix(jar.Name(), "rocketmq-proxy-") }) {
		return nil
	}
	return errors.New(proxyFlag + " asks for the gRPC proxy, which is Apache's and needs Java\n" +
		"use the image whose tag ends in -full, or in an archive run `mvn -f lib/pom.xml` once and start with bin/mqbroker\n" +
		"without the flag the broker serves every client but the gRPC ones")
}

// prepare writes the proxy's config.
func (x *proxy) prepare(cfg *conf.Broker) error {
	if len(cfg.NamesrvAddr) == 0 {
		return errors.New(proxyFlag + " needs a name server: use -n, namesrvAddr or NAMESRV_ADDR")
	}
	path := cmp.Or(x.config, filepath.Join(x.Getenv(homeEnv), "conf", "rmq-proxy.json"))
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	given, err := fastjson.Parse(text)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	settings := map[string]json.RawMessage{}
	for _, m := range given.Members {
		settings[m.Key.Text] = fastjson.Standard.Marshal(&m.Value)
	}
	for key, value := range map[string]string{"rocketMQClusterName": cfg.BrokerClusterName, "namesrvAddr": strings.Join(cfg.NamesrvAddr, ";")} {
		settings[key], _ = json.Marshal(value) // a string always encodes
	}
	f, err := os.CreateTemp("", "goddard-proxy-*.json")
	if err != nil {
		return err
	}
	x.own = f.Name()
	return errors.Join(json.NewEncoder(f).Encode(settings), f.Close())
}

func (x *proxy) discard() { _ = os.Remove(x.own) } // it is in the temporary folder

// start returns once the proxy has been launched.
func (x *proxy) start() error {
	x.cmd = exec.Command("sh", filepath.Join(x.Getenv(homeEnv), "bin", "mqproxy"), "-pc", x.own)
	x.cmd.Stderr, x.cmd.SysProcAttr = x.Stderr, diesWithParent()
	out, err := x.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // to Linux, the parent is this thread
		err := x.cmd.Start()
		if started <- err; err != nil {
			return
		}
		defer close(x.ended)
		for lines, up := bufio.NewScanner(out), false; lines.Scan(); {
			fmt.Fprintln(x.Stdout, lines.Text())
			if !up && strings.Contains(lines.Text(), proxyBootLine) {
				up = true
				close(x.up)
			}
		}
		_, _ = io.Copy(x.Stdout, out) // after a line that was too long
		_ = x.cmd.Wait()              // ProcessState has the outcome
	}()
	return <-started
}

// serve is program.serve for both. The boot line waits for the proxy, as on Java.
func (x *proxy) serve(broker Server, bootLine string) int {
	if err := x.start(); err != nil {
		return x.fail(exitFailure, errors.Join(fmt.Errorf("start the proxy: %w", err), broker.Close()))
	}
	for up := x.up; ; up = nil {
		select {
		case <-up:
			x.boot(bootLine)
			x.tellProxyLog(bootLine)
		case <-x.ended:
			return x.fail(exitFailure, errors.Join(fmt.Errorf("the proxy has ended (%v), so the broker stops too", x.cmd.ProcessState), broker.Close()))
		case cause := <-x.Stop:
			_ = x.cmd.Process.Signal(syscall.SIGTERM) // it may have had the signal too
			select {
			case <-x.ended:
			case <-time.After(proxyPatience):
				_ = x.cmd.Process.Kill() // it stores nothing
			}
			return x.stop(broker, cause)
		}
	}
}

// tellProxyLog adds a line to the file in which Apache's guides say to look for it.
func (x *proxy) tellProxyLog(line string) {
	settings := logging.Settings{Dir: x.javaLogDir(), FileFormat: logging.Java, MaxBytes: 1 << 62} // the proxy rotates it
	if sinks, err := settings.Open(io.Discard, "proxy.log"); err == nil {
		sinks.File.Info(line)
		sinks.Close()
	}
}
