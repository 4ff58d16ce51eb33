package index

// Forget gives up the files that point only below start, as far as the one named
// keep. Searches that began before must end before Purge.
func (x *Index) Forget(start int64, keep string) {
	for len(x.files) > 1 && x.files[0].LastOffset < start && x.files[0].name < keep {
		x.expired, x.files = append(x.expired, x.files[0].name), x.files[1:]
	}
}

// Purge deletes the files that were forgotten. It may overlap anything but Forget.
// A file that a crash brings back does no harm.
func (x *Index) Purge() error {
	for ; len(x.expired) > 0; x.expired = x.expired[1:] {
		if err := x.fs.Remove(x.path(x.expired[0])); err != nil {
			return err
		}
	}
	return nil
}
