package containers

import (
	"archive/tar"
	"bytes"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/mount"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

func TestBootLineIsSeenHoweverItIsSplit(t *testing.T) {
	const line = "boot success"
	for split := range len(line) {
		log := newBootLog(line)
		_, _ = io.WriteString(log, strings.Repeat("x", 3*tailSize)+line[:split])
		require.False(t, log.seen)
		require.Len(t, log.last, tailSize)
		_, _ = io.WriteString(log, line[split:]+strings.Repeat("x", 3*tailSize))
		_, _ = io.WriteString(log, line)
		require.True(t, log.seen)
	}
	require.True(t, newBootLog("").seen)
}

func TestHostsRunOutBeforeTheBroadcastAddress(t *testing.T) {
	e := Engine{subnet: netip.MustParsePrefix("192.0.2.0/30"), lastHost: netip.MustParseAddr("192.0.2.1")}
	host, err := e.nextAddress()
	require.NoError(t, err)
	require.Equal(t, "192.0.2.2", host.String())
	_, err = e.nextAddress()
	require.ErrorContains(t, err, "192.0.2.0/30 has no address left")
}

func TestClassPathIsMountedReadOnly(t *testing.T) {
	if filepath.Separator != '/' {
		t.Skip("containers take Linux paths")
	}
	java := oracle.Java{Release: oracle.Release{Lib: "/a b/lib"}, Classes: []string{"/classes", "/classes/"}}
	require.Equal(t, []mount.Mount{
		{Type: mount.TypeBind, Source: "/node", Target: "/node"},
		{Type: mount.TypeBind, Source: "/classes", Target: "/classes", ReadOnly: true},
		{Type: mount.TypeBind, Source: "/a b/lib", Target: "/a b/lib", ReadOnly: true},
	}, mounts(java.Broker(oracle.Node{Dir: "/node"})))
}

const lddOutput = `/jdk/bin/java:
	linux-vdso.so.1 (0x00007f385f82a000)
	libjli.so => /my jdk/bin/../lib/libjli.so (0x00007f385f7e4000)
	libc.so.6 => /lib/libc.so.6 (0x00007f385f602000)
	/lib64/ld-linux-x86-64.so.2 (0x00007f385f82c000)
/jdk/lib/libnet.so:
	libjvm.so => not found
	libc.so.6 => /lib/libc.so.6 (0x00007f385f602000)
`

func TestSharedLibraries(t *testing.T) {
	require.Equal(t, []string{"/lib/libc.so.6", "/lib64/ld-linux-x86-64.so.2", "/my jdk/lib/libjli.so"}, sharedLibraries(lddOutput))
}

func FuzzSharedLibraries(f *testing.F) {
	f.Add(lddOutput)
	f.Fuzz(func(t *testing.T, ldd string) {
		for _, library := range sharedLibraries(ldd) {
			require.True(t, strings.HasPrefix(library, "/"), library)
		}
	})
}

func TestImageFollowsLinksAndNoticesChanges(t *testing.T) {
	dir, elsewhere := t.TempDir(), filepath.Join(t.TempDir(), "real")
	require.NoError(t, os.WriteFile(elsewhere, []byte("one"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "libawt.so"), nil, 0o600))
	require.NoError(t, os.Symlink(elsewhere, filepath.Join(dir, "jvm.cfg")))
	require.NoError(t, os.Symlink("nowhere", filepath.Join(dir, "broken")))
	m := image{files: map[string]string{}}
	require.NoError(t, m.addTree("/jdk/lib", dir))

	var archive bytes.Buffer
	require.NoError(t, m.writeTar(&archive))
	content := map[string]string{}
	for r := tar.NewReader(&archive); ; {
		header, err := r.Next()
		if err != nil {
			require.ErrorIs(t, err, io.EOF)
			break
		}
		text, err := io.ReadAll(r)
		require.NoError(t, err)
		content[header.Name] = string(text)
	}
	require.Equal(t, map[string]string{
		"etc/": "", "jdk/": "", "jdk/lib/": "", "tmp/": "", "etc/nsswitch.conf": nsswitch, "jdk/lib/jvm.cfg": "one",
	}, content)

	before, err := m.digest()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(elsewhere, []byte("three"), 0o600))
	after, err := m.digest()
	require.NoError(t, err)
	require.NotEqual(t, before, after)
}
