package containers

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/moby/moby/client"
	"github.com/moby/moby/client/pkg/jsonmessage"
)

// Naming a registry keeps Docker from ever looking for these on Docker Hub.
const (
	jdkRepository     = "localhost/goddard-jdk"
	programRepository = "localhost/goddard-program"
)

// An image is the whole file system of a container: it has no base.
type image struct {
	// files maps an absolute path in the image to a file on this machine.
	files map[string]string
	// program is the path of the entry point in the image.
	program string
}

// programImage holds one static binary and nothing else.
func programImage(program string) (image, error) {
	binary, err := elf.Open(program)
	if err != nil {
		return image{}, fmt.Errorf("%q is not a Linux program: %w", program, err)
	}
	defer func() { _ = binary.Close() }()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return image{}, fmt.Errorf("%q needs shared libraries: build it with CGO_ENABLED=0", program)
	}
	inside := "/bin/" + path.Base(program)
	return image{files: map[string]string{inside: program}, program: inside}, nil
}

// digest changes when any file does. It reads no file, as a JDK is large.
func (m image) digest() (string, error) {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q\n", nsswitch)
	for _, name := range slices.Sorted(maps.Keys(m.files)) {
		info, err := os.Stat(m.files[name])
		if err != nil {
			return "", err
		}
		fmt.Fprintf(sum, "%q %q %d %d\n", name, m.files[name], info.Size(), info.ModTime().UnixNano())
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:8]), nil
}

// Docker lists a container's own name in its hosts file. No other may resolve.
const nsswitch = "hosts: files\n"

// writeTar follows links, since Debian's JDK keeps half its files in /etc.
// Any user may read and run everything: a container runs as the caller.
func (m image) writeTar(w io.Writer) error {
	archive := tar.NewWriter(w)
	folders := map[string]int64{"/tmp": 0o1777, "/etc": 0o755}
	for name := range m.files {
		for dir := path.Dir(name); dir != "/" && folders[dir] == 0; dir = path.Dir(dir) {
			folders[dir] = 0o755
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(folders)) {
		if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: dir[1:] + "/", Mode: folders[dir]}); err != nil {
			return err
		}
	}
	if err := addFile(archive, "/etc/nsswitch.conf", int64(len(nsswitch)), strings.NewReader(nsswitch)); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(m.files)) {
		if err := copyFile(archive, name, m.files[name]); err != nil {
			return err
		}
	}
	return archive.Close()
}

func copyFile(archive *tar.Writer, name, source string) error {
	f, err := os.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return addFile(archive, name, info.Size(), f)
}

func addFile(archive *tar.Writer, name string, size int64, content io.Reader) error {
	if err := archive.WriteHeader(&tar.Header{Name: name[1:], Mode: 0o755, Size: size}); err != nil {
		return err
	}
	_, err := io.Copy(archive, content)
	return err
}

// load gives the image to the engine under a name. An import is a build FROM
// scratch without the builder's second copy of every file.
func (m image) load(ctx context.Context, docker client.APIClient, name string, changes ...string) error {
	r, w := io.Pipe()
	defer func() { _ = r.Close() }()
	go func() { _ = w.CloseWithError(m.writeTar(w)) }()
	progress, err := docker.ImageImport(ctx, client.ImageImportSource{Source: r, SourceName: "-"}, name,
		client.ImageImportOptions{Changes: changes})
	if err == nil {
		defer func() { _ = progress.Close() }()
		err = jsonmessage.DisplayStream(progress, io.Discard)
	}
	if err != nil {
		return fmt.Errorf("make the image %s: %w", name, err)
	}
	return nil
}
