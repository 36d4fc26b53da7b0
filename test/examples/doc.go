// Package examples builds the programs of the module in examples/, and runs them on a real control plane.
// That module can import only public packages, so these tests show that the public API is enough.
package examples
