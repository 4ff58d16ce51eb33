package oracle

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// GRPCClientVersion is the release of rocketmq-client-java that tests use.
const GRPCClientVersion = "5.1.0"

// GRPC is what gRPC clients take: Apache's proxy, and its Java client. Each has
// jars of its own, which clash with the other's.
type GRPC struct{ Proxy, Client Release }

// ResolveGRPC is [Resolve] for the proxy of [Reference5] and for the gRPC client.
func ResolveGRPC(ctx context.Context) (g GRPC, err error) {
	if g.Proxy, err = resolvePart(ctx, "proxy", Reference5); err == nil {
		g.Client, err = resolvePart(ctx, "client-java", GRPCClientVersion)
	}
	return g, err
}

func resolvePart(ctx context.Context, part, version string) (Release, error) {
	cache, err := cacheDir()
	if err != nil {
		return Release{}, err
	}
	home := homeIn(cache, part+"-"+version)
	if _, err := os.Stat(home); err != nil {
		if err := fetch(ctx, home, version, part); err != nil {
			return Release{}, fmt.Errorf("resolve rocketmq-%s %s: %w", part, version, err)
		}
	}
	return Release{Version: version, Lib: filepath.Join(home, "lib")}, nil
}
