package oracle

import (
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

// pins holds the version of each gRPC SDK that Maven does not fetch, and of all that it needs.
//
//go:embed pins
var pins embed.FS

// ResolveSDKs fetches what [ResolveGRPC], [ResolvePythonSDK] and [ResolveNodeSDK] return.
func ResolveSDKs(ctx context.Context) error {
	fetches, ctx := errgroup.WithContext(ctx)
	fetches.Go(func() error { _, err := ResolveGRPC(ctx); return err })
	fetches.Go(func() error { _, err := ResolvePythonSDK(ctx); return err })
	fetches.Go(func() error { _, err := ResolveNodeSDK(ctx); return err })
	return fetches.Wait()
}

// ResolvePythonSDK returns a folder for PYTHONPATH that holds rocketmq-python-client.
//
// To learn its own address, that SDK connects a UDP socket to 8.8.8.8. It sends nothing
// there. A program prevents even that by setting Misc._Misc__LOCAL_IP first.
func ResolvePythonSDK(ctx context.Context) (string, error) {
	files, err := readPins("requirements.txt")
	if err != nil {
		return "", err
	}
	return Install(ctx, "python-sdk", files, "home", Python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check",
		"--no-deps", "--only-binary=:all:", "--requirement=requirements.txt", "--target=home")
}

// ResolveNodeSDK returns a folder for NODE_PATH that holds rocketmq-client-nodejs.
func ResolveNodeSDK(ctx context.Context) (string, error) {
	files, err := readPins("package.json", "package-lock.json")
	if err != nil {
		return "", err
	}
	return Install(ctx, "node-sdk", files, "node_modules", NPM, "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier")
}

func readPins(names ...string) (map[string]string, error) {
	files := map[string]string{}
	for _, name := range names {
		text, err := pins.ReadFile("pins/" + name)
		if err != nil {
			return nil, err
		}
		files[name] = string(text)
	}
	return files, nil
}

// Install runs a package manager in a folder that holds files, and returns the path of
// the file or folder that it made at product. That is kept in the cache until the files
// change, so only the first call needs the tool or a network. The product is either
// absent or complete, so any number of processes may call Install at once.
func Install(ctx context.Context, name string, files map[string]string, product string, tool Tool, args ...string) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	// fmt prints a map in the order of its keys.
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", files))
	home := homeIn(cache, fmt.Sprintf("%s-%x", name, digest[:4]))
	kept := filepath.Join(home, filepath.Base(product))
	if _, err := os.Stat(kept); err == nil {
		return kept, nil
	}
	program, err := tool.Path()
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(home, 0o755); err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp(cache, "resolving-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if out, err := Output(ctx, Command{Program: program, Args: args, Dir: scratch, Files: files}); err != nil {
		return "", fmt.Errorf("install %s: %w\n%s", name, err, lastLines(out, 15))
	}
	err = os.Rename(filepath.Join(scratch, filepath.FromSlash(product)), kept)
	if _, absent := os.Stat(kept); absent == nil {
		return kept, nil // another process may have been first
	}
	return "", err
}
