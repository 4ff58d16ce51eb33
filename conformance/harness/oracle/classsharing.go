package oracle

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// sharedClasses is a JVM's archive of parsed classes, which halves a server's start. It
// lies among the jars, so that containers have it. A JVM passes over one that is not its own.
func (r Release) sharedClasses() string { return filepath.Join(r.Lib, "classes.jsa") }

// shareOptions are for a JVM on [QuickStart] that has only the release on its class path.
func (j Java) shareOptions() []string {
	if _, err := os.Stat(j.sharedClasses()); err != nil || len(j.Classes) > 0 || !slices.Contains(j.Options, firstCompilerOnly) {
		return nil
	}
	return []string{"-XX:SharedArchiveFile=" + j.sharedClasses(), "-Xlog:disable"}
}

// Share makes that archive once, for a release that [Resolve] returned, from what a
// broker loads as it starts.
func Share(ctx context.Context, r Release) (err error) {
	if _, err := os.Stat(r.sharedClasses()); err == nil {
		return nil
	}
	dir, err := os.MkdirTemp(filepath.Dir(r.Lib), "sharing-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	port, err := ReservePort()
	if err != nil {
		return err
	}
	defer port.Release()
	list, archive := filepath.Join(dir, "classes.txt"), filepath.Join(dir, "classes.jsa")
	// Its name server is itself, which is enough to have it load the client's side too.
	node := Node{Dir: dir, Port: port.Number}
	node.NameServers = []string{node.Addr()}
	broker, err := Start(ctx, Java{Release: r, Options: append(QuickStart(), "-XX:DumpLoadedClassList="+list)}.Broker(node))
	if err != nil {
		return err
	}
	broker.Kill()
	dump := exec.CommandContext(ctx, string(JVM), "-Xshare:dump", "-XX:+UseSerialGC", "-XX:SharedClassListFile="+list, "-XX:SharedArchiveFile="+archive, "-cp", r.ClassPath())
	if out, err := dump.CombinedOutput(); err != nil {
		return fmt.Errorf("archive the classes of RocketMQ %s: %w\n%s", r.Version, err, lastLines(string(out), 5))
	}
	return os.Rename(archive, r.sharedClasses())
}
