// Package docs checks the manual: its Go code compiles, the README's program runs, and
// its links and the names that it cites exist.
//
// A block of Go that starts with a package clause is a program. Any other is the body of
// a function that returns an error, and may use what testdata/preamble.go declares.
package docs
