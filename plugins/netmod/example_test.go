package netmod_test

import (
	"fmt"

	"github.com/troupe/troupe/plugins/netmod/quic"
)

func ExampleNetmod_Resolve() {
	fmt.Println(quic.New().Resolve(map[string]string{"Idle-Timeout": "5s"}))
	// Output: map[idle_timeout:5s] <nil>
}
