package acl

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/internal/rights"
	"github.com/goddard-mq/goddard/protocol/body"
)

const (
	// ReloadInterval is how often Reload should be called. Files are read by name
	// rather than watched, which works through swapped links and on any file system.
	ReloadInterval = 500 * time.Millisecond

	maxFileSize = 4 << 20
	maxDepth    = 8 // of folders under conf/acl, where links may form a ring

	unusable = "an ACL file cannot be used, and its last good rules stay in force"
)

// Accounts are the rules of ACL 1.0: those of every YAML file under conf/acl, and
// then those of the main file. Of two accounts with one key the first counts.
type Accounts struct {
	dir, main string
	log       *slog.Logger
	current   atomic.Pointer[rights.Accounts]

	mu      sync.Mutex // held through a reload or a change
	files   []*file    // in order
	trouble string     // why the last look failed, which is logged once
	pending []reading  // what the last look found, if that is not yet in force
}

// A reading is what a look at one file found.
type reading struct {
	path    string
	data    []byte
	failure string
}

func (r reading) same(other reading) bool {
	return r.path == other.path && r.failure == other.failure && bytes.Equal(r.data, other.data)
}

// A file is its latest reading, and its last good rules.
type file struct {
	reading
	*document
	loaded time.Time
}

// OpenAccounts reads the files under home. Any that is broken is an error.
func OpenAccounts(home, mainFile string, log *slog.Logger) (*Accounts, error) {
	home, err := filepath.Abs(home)
	if err != nil {
		return nil, err
	}
	a := &Accounts{dir: filepath.Join(home, "conf", "acl"), main: filepath.Join(home, mainFile), log: log}
	readings, err := a.look()
	if err == nil {
		err = a.adopt(readings)
	}
	if err != nil {
		return nil, fmt.Errorf("ACL 1.0: %w", err)
	}
	for _, f := range a.files {
		if info, err := os.Stat(f.path); err == nil && len(f.accounts) > 0 && info.Mode()&0o004 != 0 && runtime.GOOS != "windows" {
			log.Warn("everyone on this machine can read the secret keys in an ACL file", "file", f.path)
		}
	}
	return a, nil
}

// Missing returns an error if there is no file at all.
func (a *Accounts) Missing() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.files) > 0 {
		return nil
	}
	return fmt.Errorf("aclEnable is on, but there is no %s and no YAML file under %s: set ROCKETMQ_HOME to the folder that holds conf", a.main, a.dir)
}

func (a *Accounts) look() (readings []reading, err error) {
	paths, err := yamlFiles(a.dir, maxDepth)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(paths, a.main) {
		paths = append(paths, a.main)
	}
	for _, path := range paths {
		if data, err := readFile(path); err == nil {
			readings = append(readings, reading{path: path, data: data})
		} else if !errors.Is(err, fs.ErrNotExist) {
			readings = append(readings, reading{path: path, failure: err.Error()})
		}
	}
	return readings, nil
}

func yamlFiles(dir string, depth int) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		if strings.HasPrefix(e.Name(), "..") { // Kubernetes' own copies, old ones too
			continue
		}
		if ext := filepath.Ext(path); ext == ".yml" || ext == ".yaml" {
			paths = append(paths, path)
		} else if info, err := os.Stat(path); err == nil && info.IsDir() && depth > 0 {
			below, err := yamlFiles(path, depth-1)
			if err != nil {
				return nil, err
			}
			paths = append(paths, below...)
		}
	}
	return paths, nil
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // only read
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("the file is over %d MiB, which is the limit", maxFileSize>>20)
	}
	return data, err
}

// Reload takes in a change that two calls in a row have seen, so that a file is not
// taken half written. A file that is broken or empty keeps its last good rules.
func (a *Accounts) Reload() {
	a.mu.Lock()
	defer a.mu.Unlock()
	readings, err := a.look()
	if err == nil {
		a.trouble = ""
	}
	switch {
	case err != nil && err.Error() == a.trouble:
		return
	case err != nil:
		a.trouble = err.Error()
	case slices.EqualFunc(readings, a.files, func(r reading, f *file) bool { return r.same(f.reading) }):
		a.pending = nil
	case a.pending == nil || !slices.EqualFunc(readings, a.pending, reading.same):
		a.pending = append([]reading{}, readings...)
	default:
		err = a.adopt(readings)
	}
	if err != nil {
		a.log.Error(unusable, "error", err)
	}
}

// adopt puts readings in force, and returns what is wrong with the new ones.
func (a *Accounts) adopt(readings []reading) error {
	var files []*file
	var failures []error
	for _, r := range readings {
		f := &file{document: new(document)}
		if i := slices.IndexFunc(a.files, func(f *file) bool { return f.path == r.path }); i >= 0 {
			f = a.files[i]
		}
		if files = append(files, f); r.same(f.reading) {
			continue
		}
		f.reading = r
		d, err := parseDocument(r.data)
		switch {
		case r.failure != "":
			failures = append(failures, fmt.Errorf("%s: %s", r.path, r.failure))
		case errors.Is(err, errEmpty) && f.loaded.IsZero(): // as Java leaves one that it created
		case err != nil:
			failures = append(failures, fmt.Errorf("%s: %w", r.path, err))
		default:
			f.document, f.loaded = d, time.Now()
			a.log.Info("read an ACL file", "file", r.path, "accounts", len(d.accounts), "whiteList", len(d.addresses))
			for _, doubt := range d.doubts {
				a.log.Warn("an ACL file may have a mistake", "file", r.path, "doubt", doubt)
			}
		}
	}
	for _, f := range a.files {
		if !slices.Contains(files, f) {
			a.log.Warn("an ACL file is gone, and its rules with it", "file", f.path)
		}
	}
	table := &rights.Accounts{ByKey: map[string]*rights.Account{}}
	for _, f := range files {
		table.White = append(table.White, f.white...)
		for _, account := range f.accounts {
			if table.ByKey[account.AccessKey] == nil {
				table.ByKey[account.AccessKey] = account
			} else {
				a.log.Warn("an account is given twice, and the first counts", "accessKey", account.AccessKey, "second", f.path)
			}
		}
	}
	a.files, a.pending = files, nil
	a.current.Store(table)
	return errors.Join(failures...)
}

// WhiteListed reports whether an address is in globalWhiteRemoteAddresses.
func (a *Accounts) WhiteListed(peer netip.Addr) bool { return a.current.Load().White.Has(peer) }

// All returns the rules that are in force, with their secrets.
func (a *Accounts) All() (all body.Accounts) {
	a.mu.Lock()
	defer a.mu.Unlock()
	table := a.current.Load()
	for _, f := range a.files {
		all.WhiteList = append(all.WhiteList, f.addresses...)
		for _, account := range f.accounts {
			if table.ByKey[account.AccessKey] == account {
				all.Accounts = append(all.Accounts, account.Account)
			}
		}
	}
	return all
}

// Versions returns the main file's version, and that of each file with rules.
func (a *Accounts) Versions() (main body.AccountsVersion, byPath map[string]body.AccountsVersion) {
	a.mu.Lock()
	defer a.mu.Unlock()
	byPath = map[string]body.AccountsVersion{}
	for _, f := range a.files {
		if version := f.version; !f.loaded.IsZero() {
			if version.Timestamp == 0 {
				version.Timestamp = f.loaded.UnixMilli()
			}
			byPath[f.path] = version
		}
	}
	return byPath[a.main], byPath
}
