//go:build !race

package driver

// Posting orders a post before its completions, for the race detector.
func Posting() {}

// Polled orders a completion after its post, for the race detector.
func Polled() {}
