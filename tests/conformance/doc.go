// Package conformance tests the public API on any device: the one that the
// environment variable PUREVERBS_DEVICE names.
package conformance
