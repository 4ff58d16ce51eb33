package conf

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/goddard-mq/goddard/store/vfs"
)

// defaultsFile, in a server's folder, says that the server has run there on the safer
// defaults. Only its presence counts. A broker's is stale once Java has opened the store.
const defaultsFile = "goddard/defaults.json"

// A StateDir is the folder of a server's state, as a start finds it.
type StateDir struct {
	Dir string
	// Used says that a server has run there, and Current that the last one had the safer defaults.
	Used, Current bool
}

// StateDir looks at the broker's store. ours says whether Goddard was the last to open it.
func (b *Broker) StateDir(ours func(root string) bool) StateDir {
	root := b.StorePathRootDir
	return StateDir{root, isStore(root), holdsAny(root, defaultsFile) && ours(root)}
}

// StateDir looks at the controller's store.
func (c *Controller) StateDir() StateDir {
	return StateDir{c.StorePath, holdsAny(c.StorePath, "goddard/identity.json"), holdsAny(c.StorePath, defaultsFile)}
}

// StateDir looks at the store of the controller inside the name server, or else at its KV config.
func (n *Namesrv) StateDir() StateDir {
	if n.EnableController {
		return n.Controller.StateDir()
	}
	dir, name := filepath.Split(n.KVConfigPath)
	return StateDir{dir, holdsAny(dir, name), holdsAny(dir, defaultsFile)}
}

// Lockouts returns who would be locked out by a safer default, each with the line to add.
func (r *Report) Lockouts() (all []string) {
	for _, d := range r.Safer {
		if d.Lockout != "" {
			all = append(all, d.Lockout)
		}
	}
	return all
}

// CheckFirstStart refuses the first start on the safer defaults where a server has run
// before, if they would lock its peers out.
func (r *Report) CheckFirstStart(dir StateDir) error {
	if !dir.Used || dir.Current || len(r.Lockouts()) == 0 {
		return nil
	}
	errs := []error{fmt.Errorf("the last server in %s ran on Java's defaults, and Goddard's would lock out peers that work today", quote(dir.Dir))}
	for _, lockout := range r.Lockouts() {
		errs = append(errs, errors.New(lockout))
	}
	return errors.Join(errs...)
}

// RecordStart records that a server has started on the safer defaults.
func (h StateDir) RecordStart() error {
	if h.Current {
		return nil
	}
	path := filepath.Join(h.Dir, filepath.FromSlash(defaultsFile))
	if err := vfs.MkdirAll(vfs.OS(), filepath.Dir(path)); err != nil {
		return err
	}
	return vfs.WriteFile(vfs.OS(), path, []byte(`{"Version":1}`+"\n"))
}
