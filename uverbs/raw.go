package uverbs

import (
	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/internal/cause"
)

// NewCommand starts a native method of the kernel, for [Context.Invoke].
func (c *Context) NewCommand(object, method uint16) *abi.Command {
	return abi.NewCommand(c.device.info.DriverID, object, method)
}

// NewWrite starts a command of the older write interface, as [abi.NewWrite] does.
func (c *Context) NewWrite(op uint32, request, response []byte) *abi.Command {
	return abi.NewWrite(c.device.info.DriverID, op, request, response)
}

// Invoke sends a raw command, for what this package does not wrap. The kernel's answers
// land in the command's outputs, and its error matches its errno.
//
// The Context knows nothing of what the command does. An object that it creates lasts
// until another command destroys it, or the Context is closed. It must not change or
// destroy an object that this package made.
func (c *Context) Invoke(command *abi.Command) error {
	return c.do("invoke", func() error {
		if command == nil {
			return cause.New(ErrInvalid, "the command is nil")
		}
		return c.file.Ioctl(command)
	})
}
