// Package providers is the table of the device families that the library can open. Code that must
// treat one family apart asks for its Traits, and never tests a driver's name.
package providers

import (
	"cmp"
	"errors"
	"strings"

	"github.com/pureverbs/pureverbs/abi"
	"github.com/pureverbs/pureverbs/internal/cause"
	"github.com/pureverbs/pureverbs/internal/driver"
	"github.com/pureverbs/pureverbs/internal/kernel"
	"github.com/pureverbs/pureverbs/provider/efa"
	"github.com/pureverbs/pureverbs/provider/mlx5"
	"github.com/pureverbs/pureverbs/provider/rxe"
	"github.com/pureverbs/pureverbs/provider/siw"
)

var table = []Row{
	{
		ID: abi.RDMA_DRIVER_MLX5, Name: "mlx5", Open: mlx5.Open, OldestKernel: "5.10",
	},
	{
		ID: abi.RDMA_DRIVER_RXE, Name: "rxe", Open: rxe.Open, OldestKernel: "6.1",
		Traits: Traits{
			Software:      true,
			SilentRemoval: true,
			SilentFailure: true,
			OneNamespace:  true,
			IgnoresRate:   true,
			KeepsMRPages:  true,
			FaultyPaging:  true, // as in Linux 7.2.13, which drops the offset into a page when it copies
			UnnumberedAHs: 100,
			LargestMRGiB:  1, // as in Linux 6.12.122, where an MR's list of pages must fit in one allocation
		},
	},
	{
		ID: abi.RDMA_DRIVER_SIW, Name: "siw", Open: siw.Provider, OldestKernel: "6.1",
		Traits: Traits{
			Software:        true,
			SilentRemoval:   true,
			KernelConnects:  true,
			LeavesSRQAtOnce: true,
			OnlyRC:          true,
			IgnoresIOVA:     true,
			Lacks:           driver.Immediates,
		},
	},
	{
		ID: abi.RDMA_DRIVER_EFA, Name: "efa", Open: efa.Provider, OldestKernel: "5.10",
		Traits: Traits{
			SilentRemoval: true,
			IgnoresRate:   true,
			OnlyDatagrams: true,
			PinsDMABufs:   true,
			Lacks:         driver.Invalidating,
		},
	},
}

// A Row ties a kernel driver to its provider.
type Row struct {
	ID           uint32 // as in enum rdma_driver_id
	Name         string
	Open         driver.Opener
	OldestKernel string // for advice alone: the library tests for features
	Traits
}

// Of returns the row of a device's driver. If there is none, the error matches errors.ErrUnsupported.
func Of(info kernel.Device) (Row, error) {
	for _, row := range table {
		if row.ID == info.DriverID {
			return row, nil
		}
	}
	names := Names()
	last := len(names) - 1
	return Row{}, cause.Newf(errors.ErrUnsupported, "pureverbs has no provider for driver %s; it has %s and %s",
		cause.Printable(cmp.Or(info.Driver, "(unknown)")), strings.Join(names[:last], ", "), names[last])
}

// Named returns the row of the driver that a uverbs.Device names, or the zero Row.
func Named(driver string) Row {
	for _, row := range table {
		if row.Name == driver {
			return row
		}
	}
	return Row{}
}

// Names lists the drivers that have a provider.
func Names() []string {
	var names []string
	for _, row := range table {
		names = append(names, row.Name)
	}
	return names
}
