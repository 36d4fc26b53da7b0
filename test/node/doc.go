// Package node runs the chart under a real kubelet and containerd. Its tests have the build tag node.
//
// Each node is a QEMU guest under software emulation, so the tests need no privileges, and are slow.
// A guest reaches only the API server and the tests' mocks. Pods on different nodes cannot reach each other.
package node
