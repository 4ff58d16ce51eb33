package oracle

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// The older clients that the suite runs, without servers of their time.
const (
	OldJavaClientVersion = "4.5.2"
	// PythonClientVersion is that of the package rocketmq, which holds the C++ client.
	PythonClientVersion = "0.4.4"
)

// HasPythonClient reports whether the wheel that is pinned here runs on this machine.
const HasPythonClient = runtime.GOOS == "linux" && runtime.GOARCH == "amd64"

// The wheel holds native code, so only these bytes are accepted.
const pythonRequirement = "rocketmq==" + PythonClientVersion +
	" --hash=sha256:19a10219f5074d1050e88cdbdfed3903a374b3f83c0dd2c8773e1e93e33ad02d\n"

// ResolveOldJavaClient is [Resolve] for the client and mqadmin of [OldJavaClientVersion].
func ResolveOldJavaClient(ctx context.Context) (Release, error) {
	return resolveParts(ctx, OldJavaClientVersion, "client", "tools")
}

// ResolvePythonClient returns a folder for PYTHONPATH that holds the Python client,
// which pip fetches on first use. Any number of processes may call it at once.
func ResolvePythonClient(ctx context.Context) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	home := homeIn(cache, "python-"+PythonClientVersion)
	if _, err := os.Stat(home); err != nil {
		if err := fetchPythonClient(ctx, home); err != nil {
			return "", fmt.Errorf("resolve the Python package rocketmq %s: %w", PythonClientVersion, err)
		}
	}
	return home, nil
}

// fetchPythonClient leaves home either absent or complete, as fetch does.
func fetchPythonClient(ctx context.Context, home string) error {
	python, err := Python.Path()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(home), 0o755); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(home), "resolving-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if err := os.WriteFile(filepath.Join(scratch, "requirements.txt"), []byte(pythonRequirement), 0o644); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check",
		"--no-deps", "--only-binary=:all:", "--require-hashes", "--requirement=requirements.txt", "--target=home")
	cmd.Dir = scratch
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("pip (Debian's package python3-pip): %w\n%s", err, lastLines(string(out), 15))
	}
	err = os.Rename(filepath.Join(scratch, "home"), home)
	if _, absent := os.Stat(home); absent == nil {
		return nil // another process may have been first
	}
	return err
}
