package provider_test

import (
	"errors"
	"fmt"

	"github.com/pureverbs/pureverbs/provider"
)

// The status of a failed completion is an error that names its usual cause.
func ExampleWC_Err() {
	wc := provider.WC{ID: 1, Status: provider.RNRRetryExceeded}
	fmt.Println(errors.Is(wc.Err(), provider.RNRRetryExceeded))
	fmt.Println(wc.Err())
	// Output:
	// true
	// receiver-not-ready retry counter exceeded (IBV_WC_RNR_RETRY_EXC_ERR): the peer has no receive posted
}
