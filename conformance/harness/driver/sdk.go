package driver

import (
	"context"
	"embed"
	"io/fs"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

// An SDK is one of the official clients that speak gRPC.
//
// Its program answers OpProducer and OpConsumer, which read Endpoint, TLS and Topic in
// place of NameServers, and OpClose, OpSend, OpTake, OpRecall and the operations below.
// Of the [Features], it reads Check, SQL and Failures. An error's code is that of the
// protocol's Status.
type SDK string

// The SDKs.
const (
	JavaSDK   SDK = "java"
	PythonSDK SDK = "python"
	NodeSDK   SDK = "node"
	RustSDK   SDK = "rust"
)

// The operations that only an [SDK] has. Key is the id of a message.
const (
	OpBegin   Op = "begin"   // Messages → Receipt of the half message
	OpEnd     Op = "end"     // Key, Outcome
	OpReceive Op = "receive" // Max, InvisibleSeconds → Messages
	OpAck     Op = "ack"     // Key
	OpChange  Op = "change"  // Key, InvisibleSeconds
)

//go:embed sdks
var sdkSources embed.FS

// Start runs the SDK's program in dir, where its logs go too. It installs the SDK on first
// use. The SDKs that verify a server trust the authority whose certificate is at caPath.
func (s SDK) Start(ctx context.Context, dir, caPath string) (*Client, error) {
	command, err := s.command(ctx, dir)
	if err != nil {
		return nil, err
	}
	command.Env = append(command.Env, "HOME="+dir, "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH="+caPath, "no_proxy=127.0.0.1,localhost")
	return start(ctx, string(s), func(addr string) oracle.Command {
		command.Args = append(command.Args, addr)
		return command
	})
}

func (s SDK) command(ctx context.Context, dir string) (oracle.Command, error) {
	switch s {
	case JavaSDK:
		grpc, err := oracle.ResolveGRPC(ctx)
		java := oracle.Java{Release: grpc.Client, Options: append(oracle.QuickStart(), oracle.IPv4Only)}
		command := java.Main(oracle.Node{Dir: dir}, "Driver.java")
		command.Files["Driver.java"] = sdkSource("Driver.java")
		return command, err
	case PythonSDK:
		return script(ctx, dir, oracle.Python, "driver.py", "PYTHONPATH", oracle.ResolvePythonSDK)
	case NodeSDK:
		return script(ctx, dir, oracle.NodeJS, "driver.js", "NODE_PATH", oracle.ResolveNodeSDK)
	}
	program, err := BuildRustSDK(ctx)
	return oracle.Command{Program: program, Dir: dir}, err
}

// script runs a source file, with the folder of its SDK in an environment variable.
func script(ctx context.Context, dir string, tool oracle.Tool, name, variable string, resolve func(context.Context) (string, error)) (oracle.Command, error) {
	interpreter, err := tool.Path()
	if err != nil {
		return oracle.Command{}, err
	}
	sdk, err := resolve(ctx)
	return oracle.Command{
		Program: interpreter, Args: []string{name}, Dir: dir,
		Files: map[string]string{name: sdkSource(name)}, Env: []string{variable + "=" + sdk},
	}, err
}

// BuildRustSDK returns the path of the program for [RustSDK]. Cargo compiles it on first
// use, which takes about a minute.
func BuildRustSDK(ctx context.Context) (string, error) {
	files := map[string]string{}
	for _, name := range []string{"Cargo.toml", "Cargo.lock", "src/main.rs"} {
		files[name] = sdkSource("rust/" + name)
	}
	return oracle.Install(ctx, "rust-sdk", files, "target/debug/driver", oracle.Cargo, "build", "--quiet", "--locked", "--target-dir=target")
}

func sdkSource(name string) string {
	text, err := fs.ReadFile(sdkSources, "sdks/"+name)
	if err != nil {
		panic(err) // the names are literals
	}
	return string(text)
}
