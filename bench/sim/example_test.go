package sim_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/troupe/troupe/bench/sim"
	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
)

func ExamplePredict() {
	cluster := sim.Platform{Hosts: 16, Link: sim.Link{Bandwidth: 1.25e9, LatencySeconds: 10e-6}}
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

func ExampleRun() {
	cluster := sim.Platform{Hosts: 4, Link: sim.Link{Bandwidth: 1.25e9, LatencySeconds: 10e-6}}
	job := sim.Job{Ranks: 4, Kills: []sim.Kill{{Rank: 2, At: 5 * time.Millisecond}}}
	outcome, err := sim.Run(context.Background(), cluster, job, func(ctx context.Context, c *comm.Comm) error {
		count := 0
		c, err := comm.Retry(ctx, c, func(ctx context.Context, c *comm.Comm) (err error) {
			if err = sim.Compute(ctx, 10*time.Millisecond); err == nil {
				count, err = coll.AllreduceValue(ctx, c, 1, coll.Sum)
			}
			return err
		})
		if err == nil && c.Rank() == 0 {
			fmt.Println(count, "ranks are left")
		}
		return err
	})
	fmt.Println(outcome.Time.Round(time.Millisecond), outcome.Ranks[2].Time, err)
	// Output:
	// 3 ranks are left
	// 20ms 5ms <nil>
}

func ExampleDeadlock() {
	cluster := sim.Platform{Hosts: 2, Link: sim.Link{Bandwidth: 1.25e9, LatencySeconds: 10e-6}}
	_, err := sim.Run(context.Background(), cluster, sim.Job{Ranks: 2}, func(ctx context.Context, c *comm.Comm) error {
		return comm.Ssend(ctx, c, []int{1}, 1-c.Rank(), 7)
	})
	fmt.Println(err)
	// Output:
	// deadlock at 0s:
	// 	rank 0 awaits rank 1 in Ssend on "world" with tag 7
	// 	rank 1 awaits rank 0 in Ssend on "world" with tag 7
}
