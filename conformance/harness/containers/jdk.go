package containers

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

const jdkHome = "/jdk"

var (
	javaHomeLine = regexp.MustCompile(`(?m)^\s*java\.home = (.+)$`)
	lddLine      = regexp.MustCompile(`(?m)^\s+(?:\S+ => )?(/.+) \(0x[0-9a-f]+\)$`)
	// Sources, the compiler's tables, a second class archive, and the desktop.
	notForServers = regexp.MustCompile(`^(src\.zip|ct\.sym|classes.*nocoops.*\.jsa|lib(.*awt.*|atk.*|font.*|freetype|javajpeg|jsound|lcms|mlib.*|splash.*)\.so)$`)
)

// jdkImage holds this machine's JDK and the shared libraries that it loads.
func jdkImage(ctx context.Context) (image, error) {
	home, err := javaHome(ctx)
	if err != nil {
		return image{}, err
	}
	m := image{files: map[string]string{}, program: jdkHome + "/bin/java"}
	m.files[m.program] = home + "/bin/java"
	for _, part := range []string{"lib", "conf"} {
		if err := m.addTree(jdkHome+"/"+part, home+"/"+part); err != nil {
			return image{}, err
		}
	}
	binaries := []string{m.files[m.program]}
	for name, source := range m.files {
		if strings.HasSuffix(name, ".so") {
			binaries = append(binaries, source)
		}
	}
	// ldd fails if any one file is odd, and still lists the needs of the rest.
	out, err := exec.CommandContext(ctx, "ldd", binaries...).Output()
	libraries := sharedLibraries(string(out))
	if len(libraries) == 0 {
		return image{}, fmt.Errorf("ldd lists no library for %q: %w", binaries[0], err)
	}
	for _, library := range libraries {
		if !strings.HasPrefix(library, home+"/") {
			m.addIfPresent(library)
		}
		if path.Base(library) == "libc.so.6" {
			// Native code inside jars, such as RocksDB's, links these.
			for _, name := range []string{"stdc++.so.6", "gcc_s.so.1", "m.so.6", "dl.so.2", "rt.so.1", "pthread.so.0", "nss_files.so.2"} {
				m.addIfPresent(path.Dir(library) + "/lib" + name)
			}
		}
	}
	m.addIfPresent("/etc/ld.so.cache")
	// The locale that oracle asks for, and the security policy of Fedora's JDK.
	for _, dir := range []string{"/usr/lib/locale/C.utf8", "/usr/lib/locale/C.UTF-8", "/etc/crypto-policies/back-ends"} {
		if _, err := os.Stat(dir); err != nil {
			continue
		}
		if err := m.addTree(dir, dir); err != nil {
			return image{}, err
		}
	}
	return m, nil
}

// javaHome asks the JVM, because the java on PATH may be a script.
func javaHome(ctx context.Context) (string, error) {
	java, err := oracle.JVM.Path()
	if err != nil {
		return "", err
	}
	out, err := exec.CommandContext(ctx, java, "-XshowSettings:properties", "-version").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("ask %q for its home: %w", java, err)
	}
	match := javaHomeLine.FindSubmatch(out)
	if match == nil {
		return "", fmt.Errorf("%q did not print java.home", java)
	}
	return string(match[1]), nil
}

// sharedLibraries returns the paths in ldd's output, each once.
func sharedLibraries(ldd string) []string {
	var paths []string
	for _, match := range lddLine.FindAllStringSubmatch(ldd, -1) {
		paths = append(paths, path.Clean(match[1]))
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (m image) addIfPresent(file string) {
	if _, err := os.Stat(file); err == nil {
		m.files[file] = file
	}
}

// addTree leaves out broken links, and what the caller may not read.
func (m image) addTree(inside, dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name, source := inside+"/"+entry.Name(), filepath.Join(dir, entry.Name())
		info, err := readable(source)
		switch {
		case err != nil || notForServers.MatchString(entry.Name()):
		case info.IsDir():
			if err := m.addTree(name, source); err != nil {
				return err
			}
		default:
			m.files[name] = source
		}
	}
	return nil
}

func readable(file string) (fs.FileInfo, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return f.Stat()
}
