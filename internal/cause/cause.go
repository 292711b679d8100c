// Package cause makes the library's errors: values with their own text, which
// errors.Is also matches to a more general error.
package cause

import "fmt"

type cause struct {
	text    string
	general error
}

func (c *cause) Error() string { return c.text }
func (c *cause) Unwrap() error { return c.general }

// New returns an error that reads as text and matches general. For a sentinel,
// general is the errno that the kernel or libibverbs gives for the same fault.
func New(general error, text string) error { return &cause{text, general} }

// Newf is New with formatted text.
func Newf(general error, format string, args ...any) error {
	return New(general, fmt.Sprintf(format, args...))
}
