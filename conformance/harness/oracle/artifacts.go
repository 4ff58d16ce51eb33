package oracle

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// GRPCClientVersion is the release of rocketmq-client-java that tests use.
const GRPCClientVersion = "5.2.0"

// GRPC is what gRPC clients take: Apache's proxy, and its Java client. Each has
// jars of its own, which clash with the other's.
type GRPC struct{ Proxy, Client Release }

// ResolveGRPC is [Resolve] for the proxy of [Reference5] and for the gRPC client.
func ResolveGRPC(ctx context.Context) (g GRPC, err error) {
	if g.Proxy, err = resolveParts(ctx, Reference5, "tools", "proxy", "example"); err == nil {
		g.Client, err = resolveParts(ctx, GRPCClientVersion, "client-java")
	}
	return g, err
}

// ResolveTools is [Resolve] for what the full image holds: mqadmin and the examples.
func ResolveTools(ctx context.Context) (Release, error) {
	return resolveParts(ctx, Reference5, "tools", "example")
}

// ResolveSpring is [Resolve] for rocketmq-spring-boot-starter, and the Spring Boot that it brings.
func ResolveSpring(ctx context.Context) (Release, error) {
	return resolveParts(ctx, "2.3.4", "spring-boot-starter")
}

func resolveParts(ctx context.Context, version string, parts ...string) (Release, error) {
	part := strings.Join(parts, "-")
	cache, err := cacheDir()
	if err != nil {
		return Release{}, err
	}
	home := homeIn(cache, part+"-"+version)
	if _, err := os.Stat(home); err != nil {
		if err := fetch(ctx, home, version, parts...); err != nil {
			return Release{}, fmt.Errorf("resolve rocketmq-%s %s: %w", part, version, err)
		}
	}
	return Release{Version: version, Lib: filepath.Join(home, "lib")}, nil
}
