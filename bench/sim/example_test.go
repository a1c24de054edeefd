package sim_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/troupe/troupe/bench/sim"
)

func ExamplePredict() {
	cluster := sim.Platform{Hosts: 16, Link: sim.Link{Bandwidth: 1.25e9, Latency: 10e-6}}
	for _, algorithm := range []string{"recursive-doubling", "ring", "auto"} {
		call := sim.Collective{Op: "allreduce", Algorithm: algorithm, Ranks: 16, Bytes: 4 << 20}
		prediction, err := sim.Predict(context.Background(), cluster, call)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s: %.1f ms\n", prediction.Algorithm, prediction.Seconds*1e3)
	}
	// Output:
	// recursive-doubling: 13.5 ms
	// ring: 6.9 ms
	// rabenseifner: 6.5 ms
}

func ExampleReadPlatform() {
	platform, err := sim.ReadPlatform(strings.NewReader(`
		<platform version="4.1">
		  <cluster id="c" prefix="n" suffix="" radical="0-63,70" speed="1Gf" core="8" bw="10Gbps" lat="10us"/>
		</platform>`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(platform.Hosts, platform.Cores, platform.Link.Bandwidth)
	// Output: 65 8 1.25e+09
}
