package uverbs

import "time"

// Time converts a WC.Timestamp, with no system call or allocation. It reads the card's
// own clock, which agrees with this machine's only if something such as phc2sys keeps
// them together. The card's counter wraps after some minutes, so convert promptly.
//
// On a device with no timestamps, the error matches errors.ErrUnsupported.
func (c *Context) Time(timestamp uint64) (t time.Time, err error) {
	err = c.do("convert timestamp", func() error {
		nanoseconds, err := c.driver.Time(timestamp)
		if err == nil {
			t = time.Unix(0, nanoseconds)
		}
		return err
	})
	return t, err
}
