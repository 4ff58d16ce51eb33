// Package monitoring holds only tests. They check the servers' HTTP port against
// Java's, against a real Prometheus, and against the dashboard and rules in deploy.
package monitoring
