package driver

import (
	"context"
	"embed"
	"os"
	"path/filepath"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

//go:embed python/*.py
var pythonSources embed.FS

// pythonLogs is where, under its home, the C++ client writes a log for each process.
const pythonLogs = "logs/rocketmq-cpp"

func (s *Set) buildPython(ctx context.Context) (err error) {
	if s.pythonPath, err = oracle.ResolvePythonClient(ctx); err != nil {
		return err
	}
	return os.CopyFS(s.dir, pythonSources)
}

func (s *Set) startPython(ctx context.Context, name, dir string) (*Client, error) {
	python, err := oracle.Python.Path()
	if err != nil {
		return nil, err
	}
	return start(ctx, name, func(addr string) oracle.Command {
		return oracle.Command{Program: python, Args: []string{filepath.Join(s.dir, "python", "driver.py"), addr}, Dir: dir, Env: []string{
			"PYTHONPATH=" + s.pythonPath,
			"NAMESRV_ADDR=",
			// The C++ client looks up the machine's own name, and this keeps that from DNS.
			"RES_OPTIONS=attempts:0",
		}}
	})
}
