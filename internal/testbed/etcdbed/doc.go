// Package etcdbed runs real etcd members for tests, each at a loopback address of its own. It needs Linux.
package etcdbed
