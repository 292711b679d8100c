package rxe

import (
	"errors"
	"syscall"
	"unsafe"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/mmio"
)

// A doorbell is a POST_SEND command with no requests, ready to go by either
// write() or the ioctl.
type doorbell struct {
	write struct {
		header  abi.CmdHdr
		request abi.PostSend
	}
	response abi.PostSendResp
	ioctl    *abi.Command
}

func newDoorbell(handle uint32) *doorbell {
	d := new(doorbell)
	request, response := abi.Bytes(&d.write.request), abi.Bytes(&d.response)
	d.write.header = abi.CmdHdr{
		Command:  abi.IB_USER_VERBS_CMD_POST_SEND,
		InWords:  uint16(unsafe.Sizeof(d.write) / 4),
		OutWords: uint16(len(response) / 4),
	}
	d.write.request = abi.PostSend{Response: mmio.Address(response), QPHandle: handle, WQESize: uint32(unsafe.Sizeof(abi.SendWR{}))}
	d.ioctl = abi.NewWrite(abi.RDMA_DRIVER_RXE, abi.IB_USER_VERBS_CMD_POST_SEND, request, response)
	return d
}

// ring prefers write(), which is faster. Only the ioctl works once the process
// has changed its credentials.
func (d *doorbell) ring(dev *device, brief bool) error {
	if !dev.noWrite.Load() {
		err := dev.file.Write(abi.Bytes(&d.write), brief)
		if err == nil || !errors.Is(err, syscall.EACCES) {
			return err
		}
		dev.noWrite.Store(true)
	}
	return dev.file.Ioctl(d.ioctl)
}
