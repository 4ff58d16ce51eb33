// Package proxyaccess holds only tests. They call a proxy, in either mode, as users with and
// without rights, in front of brokers with each kind of access control.
package proxyaccess
