package kernel

import (
	"errors"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/pureverbs/pureverbs/abi"
)

// devicesByNetlink lists the devices through RDMA netlink, the only place where
// the kernel states a device's driver id.
func devicesByNetlink() ([]Device, error) {
	conn, err := netlink.Dial(unix.NETLINK_RDMA, nil)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ask := func(command netlink.HeaderType, flags netlink.HeaderFlags, data []byte) ([]netlink.Message, error) {
		header := netlink.Header{Type: abi.RDMA_NL_NLDEV<<10 | command, Flags: netlink.Request | flags}
		return conn.Execute(netlink.Message{Header: header, Data: data})
	}

	list, err := ask(abi.RDMA_NLDEV_CMD_GET, netlink.Dump, nil)
	if err != nil {
		return nil, err
	}
	var devices []Device
	for _, m := range list {
		var d Device
		if err := d.decode(m); err != nil {
			return nil, err
		}
		attrs := netlink.NewAttributeEncoder()
		attrs.Uint32(abi.RDMA_NLDEV_ATTR_DEV_INDEX, uint32(d.Index))
		attrs.String(abi.RDMA_NLDEV_ATTR_CHARDEV_TYPE, "uverbs")
		request, err := attrs.Encode()
		if err != nil {
			return nil, err
		}
		node, err := ask(abi.RDMA_NLDEV_CMD_GET_CHARDEV, 0, request)
		if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EOPNOTSUPP) {
			continue // it offers no verbs, or has just gone
		} else if err != nil {
			return nil, err
		}
		if err := d.decode(node...); err != nil {
			return nil, err
		}
		d.Driver = driverName(d.DriverID)
		devices = append(devices, d)
	}
	return devices, nil
}

func (d *Device) decode(messages ...netlink.Message) error {
	for _, m := range messages {
		attrs, err := netlink.NewAttributeDecoder(m.Data)
		if err != nil {
			return err
		}
		for attrs.Next() {
			switch attrs.Type() {
			case abi.RDMA_NLDEV_ATTR_DEV_INDEX:
				d.Index = int(attrs.Uint32())
			case abi.RDMA_NLDEV_ATTR_DEV_NAME:
				d.Name = attrs.String()
			case abi.RDMA_NLDEV_ATTR_CHARDEV_NAME:
				d.Node = attrs.String()
			case abi.RDMA_NLDEV_ATTR_CHARDEV_ABI:
				d.ABI = attrs.Uint64()
			case abi.RDMA_NLDEV_ATTR_CHARDEV:
				dev := attrs.Uint64()
				d.Major, d.Minor = unix.Major(dev), unix.Minor(dev)
			case abi.RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID:
				d.DriverID = attrs.Uint32()
			}
		}
		if err := attrs.Err(); err != nil {
			return err
		}
	}
	return nil
}
