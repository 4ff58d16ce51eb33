package conf

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// CheckJavaStore refuses a start that would take over Java's store on other
// settings than Java ran on. ours says whether Goddard was the last to open a store: the
// risks are then history, and going back to Java's reading would be the change.
//
// The line in doubt may be the store's own path, so both readings of it count.
func (r *Report) CheckJavaStore(b *Broker, ours func(root string) bool) error {
	if len(r.Risks) == 0 || ours(b.StorePathRootDir) {
		return nil
	}
	var errs []error
	var reported []string
	store := ""
	for _, risk := range r.Risks {
		for _, root := range []string{risk.JavaRoot, b.StorePathRootDir} {
			if !slices.Contains(reported, risk.Key) && isStore(root) && !ours(root) && (risk.Major == 5 || !writtenBy5(root)) {
				errs, reported, store = append(errs, errors.New(risk.String())), append(reported, risk.Key), root
			}
		}
	}
	if errs == nil {
		return nil
	}
	return errors.Join(append(errs, fmt.Errorf(
		"the store in %s is Java's, and these lines would change how it is served: write the value that you mean, "+
			"in an ASCII file with no byte order mark and nothing after the value", quote(store)))...)
}

// isStore looks for what every broker leaves, wherever its commit log lives.
func isStore(root string) bool {
	return root != "" && holdsAny(root, "checkpoint", "commitlog", "consumequeue", "config/topics.json")
}

// writtenBy5 looks for what 4.x never writes. Its absence proves nothing.
func writtenBy5(root string) bool {
	topics, _ := os.ReadFile(filepath.Join(root, "config", "topics.json"))
	return holdsAny(root, "timerwheel", "compaction") || bytes.Contains(topics, []byte(`"stateVersion"`))
}

func holdsAny(root string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := os.Stat(filepath.Join(root, filepath.FromSlash(name)))
		return err == nil
	})
}
