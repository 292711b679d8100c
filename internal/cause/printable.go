package cause

import "strconv"

// Printable escapes text from a device, a peer or a user, if it needs it.
func Printable(s string) string {
	if q := strconv.Quote(s); q[1:len(q)-1] != s {
		return q
	}
	return s
}
