package oracle

import (
	"context"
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
	return Install(ctx, "python-"+PythonClientVersion, map[string]string{"requirements.txt": pythonRequirement}, "home",
		Python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check",
		"--no-deps", "--only-binary=:all:", "--require-hashes", "--requirement=requirements.txt", "--target=home")
}
