package driver

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol"
)

// A Kind is an official client. The zero value is the Go client.
type Kind struct {
	// Java is the version of a Java client.
	Java  string
	Codec protocol.Codec
	// Python marks the Python client, which wraps the C++ one.
	Python bool
	// Apart, if set, names a program that no other kind shares, for a feature
	// whose state is global.
	Apart string
}

// IsGo reports whether this is the Go client.
func (k Kind) IsGo() bool { return k.Java == "" && !k.Python }

// String is "go", or as in "python-0.4.4", "java-5.5.0" and "java-5.5.0-binary".
func (k Kind) String() string {
	switch {
	case k.IsGo():
		return "go"
	case k.Python:
		return "python-" + oracle.PythonClientVersion
	case k.Codec == protocol.Binary:
		return "java-" + k.Java + "-binary"
	}
	return "java-" + k.Java
}

// A Set holds the compiled driver programs, and starts each on first use.
type Set struct {
	// built holds the programs, and dir their logs.
	built, dir string

	java []oracle.Java

	// The older clients. Build finds their files.
	oldJava    *oracle.Java
	python     bool
	pythonPath string

	mu    sync.Mutex
	slots map[program]*slot
}

// Java's client reads its codec and its form of header once for each JVM.
type program struct {
	Kind
	longHeader bool
}

type slot struct {
	mu     sync.Mutex
	client *Client
}

// NewSet returns the set of the Go client and these releases' Java clients.
// Call [Set.Build] before starting any, and [Set.Close] afterwards.
func NewSet(releases ...oracle.Java) *Set {
	return &Set{java: slices.Clone(releases), slots: map[program]*slot{}}
}

// AddOlderClients adds Java's client of [oracle.OldJavaClientVersion], in a JVM with these
// options, and the Python client if this machine can run it. [Set.Build] fetches them.
func (s *Set) AddOlderClients(options []string) {
	s.oldJava = &oracle.Java{Release: oracle.Release{Version: oracle.OldJavaClientVersion}, Options: options}
	s.python = oracle.HasPythonClient
}

// HasOldJava reports whether the set has Java's client of [oracle.OldJavaClientVersion].
func (s *Set) HasOldJava() bool { return s.oldJava != nil }

// HasPython reports whether the set has the Python client.
func (s *Set) HasPython() bool { return s.python }

// JavaVersions lists the versions of the releases' Java clients.
func (s *Set) JavaVersions() []string {
	var versions []string
	for _, java := range s.java {
		versions = append(versions, java.Version)
	}
	return versions
}

// Client returns the running program for a kind of client. One that has
// crashed is replaced, so that it fails only the scenarios that it was serving.
func (s *Set) Client(ctx context.Context, kind Kind, longHeader bool) (*Client, error) {
	p := program{kind, longHeader && kind.Java != ""}
	s.mu.Lock()
	if s.slots[p] == nil {
		s.slots[p] = &slot{}
	}
	slot := s.slots[p]
	s.mu.Unlock()

	slot.mu.Lock()
	defer slot.mu.Unlock()
	if slot.client != nil && slot.client.ended() {
		slot.client.close()
		slot.client = nil
	}
	var err error
	if slot.client == nil {
		slot.client, err = s.start(ctx, p)
	}
	return slot.client, err
}

func (s *Set) start(ctx context.Context, p program) (*Client, error) {
	name := p.String() + p.Apart
	if p.longHeader {
		name += "-long-header"
	}
	dir := filepath.Join(s.dir, "run", name)
	if p.IsGo() {
		return start(ctx, name, func(addr string) oracle.Command {
			return oracle.Command{Program: s.goProgram(), Args: []string{addr}, Dir: dir, Env: []string{
				"NAMESRV_ADDR=",
				"rocketmq.client.localOffsetStoreDir=" + dir,
			}}
		})
	}
	var java oracle.Java
	switch i := slices.Index(s.JavaVersions(), p.Java); {
	case p.Python && s.python:
		return s.startPython(ctx, name, dir)
	case i >= 0:
		java = s.java[i]
	case s.oldJava != nil && s.oldJava.Version == p.Java:
		java = *s.oldJava
	default:
		return nil, fmt.Errorf("this run has no client %s", p.Kind)
	}
	java.Options = append(slices.Clone(java.Options),
		"-Drocketmq.serialize.type="+p.Codec.String(),
		"-Dorg.apache.rocketmq.client.sendSmartMsg="+strconv.FormatBool(!p.longHeader),
	)
	return start(ctx, name, func(addr string) oracle.Command { return java.Main(oracle.Node{Dir: dir}, "Driver", addr) })
}

// Close stops the programs.
func (s *Set) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, slot := range s.slots {
		slot.mu.Lock()
		if slot.client != nil {
			slot.client.close()
		}
		slot.mu.Unlock()
	}
}
