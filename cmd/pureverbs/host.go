package main

import (
	"errors"

	"github.com/pureverbs/pureverbs/uverbs"
)

// Every subcommand finds and opens its devices through this file.

// list returns the device with the given name, or all if name is empty. Finding
// none is an error, which says why and what to do.
func (a *app) list(name string) ([]uverbs.Device, error) {
	all, err := a.host.Devices()
	if err != nil {
		return nil, err
	}
	var found []uverbs.Device
	for _, d := range all {
		if name == "" || d.Name == name {
			found = append(found, d)
		}
	}
	if len(found) > 0 {
		return found, nil
	}
	// Open knows why there is none, unless one has just appeared.
	err = a.withDevice(name, func(dev *uverbs.Context) error {
		found = append(found, dev.Device())
		return nil
	})
	if op := new(uverbs.OpError); errors.As(err, &op) && op.Device == "" {
		err = op.Err // the user did not ask to open anything
	}
	return found, err
}

// withDevice runs use on the named device, or on the first with an active port
// if name is empty. Then it releases all that use created there.
func (a *app) withDevice(name string, use func(*uverbs.Context) error) error {
	dev, err := a.host.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(use(dev), dev.Close())
}

// inspect is withDevice for a device from list.
func inspect(d uverbs.Device, use func(*uverbs.Context) error) error {
	dev, err := d.Open()
	if err != nil {
		return err
	}
	return errors.Join(use(dev), dev.Close())
}
