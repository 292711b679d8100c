package mlx5_test

import (
	"fmt"
	"log"

	"github.com/pureverbs/pureverbs/uverbs/verbstest"
)

// Opening a device chooses its provider. This one also drives the simulated device.
func Example() {
	fabric := verbstest.NewFabric(verbstest.Options{})
	defer fabric.Close()
	c, err := fabric.NewHost().Open()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(c.Device().Driver)
	// Output: mlx5
}
