// Logistic trains a logistic regression by gradient descent, on samples that are
// spread over the ranks. The gradient is worked out a bucket at a time, and each
// bucket is averaged over the ranks while the next is being computed. With
// -bfloat16 the buckets travel as half floats.
//
//	go run ./examples/logistic -n 4
//	troupe run -n 4 -- ./logistic
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
)

const (
	features     = 256
	bucketLength = 64
	learningRate = 2
)

type sample struct {
	x     [features]float64
	label float64 // 0 or 1
}

// makeSamples makes a rank's part of the data, which as a whole is the same for any number of ranks.
func makeSamples(total, rank, size int) (samples []*sample) {
	for i := rank; i < total; i += size {
		s, random, score := new(sample), rand.New(rand.NewPCG(1, uint64(i))), 0.0
		for j := range s.x {
			s.x[j] = random.NormFloat64()
			score += s.x[j] * math.Cos(float64(j)) // the weights to be learnt
		}
		if score+random.NormFloat64() > 0 {
			s.label = 1
		}
		samples = append(samples, s)
	}
	return samples
}

// residual is the predicted probability less the label.
func (s *sample) residual(weights []float64) float64 {
	score := 0.0
	for j, x := range &s.x {
		score += weights[j] * x
	}
	return 1/(1+math.Exp(-score)) - s.label
}

// options are what all ranks share.
type options struct {
	total, steps int
	halves       bool
}

// train returns the weights, which have the same bits on every rank.
func train(ctx context.Context, c *comm.Comm, samples []*sample, o options) ([]float64, error) {
	weights, residuals := make([]float64, features), make([]float64, len(samples))
	gradient, halves := make([]float32, features), make([]coll.BFloat16, features)
	// Dividing by the mean number of samples gives each the same say, even if some ranks have one more.
	perRank := float64(o.total) / float64(c.Size())
	for range o.steps {
		for i, s := range samples {
			residuals[i] = s.residual(weights)
		}
		var averages []*comm.Request
		for first := 0; first < features; first += bucketLength {
			bucket := gradient[first : first+bucketLength]
			clear(bucket)
			for i, s := range samples {
				share := residuals[i] / perRank
				for j := range bucket {
					bucket[j] += float32(share * s.x[first+j])
				}
			}
			if o.halves {
				short := halves[first : first+bucketLength]
				coll.ToBFloat16(short, bucket)
				averages = append(averages, coll.Iallreduce(ctx, c, short, short, coll.Avg))
			} else {
				averages = append(averages, coll.Iallreduce(ctx, c, bucket, bucket, coll.Avg))
			}
		}
		if err := comm.WaitAll(averages...); err != nil {
			return nil, err
		}
		if o.halves {
			coll.FromBFloat16(gradient, halves)
		}
		for j := range weights {
			weights[j] -= learningRate * float64(gradient[j])
		}
	}
	return weights, nil
}

func trainAndReport(ctx context.Context, c *comm.Comm, o options) error {
	samples := makeSamples(o.total, c.Rank(), c.Size())
	weights, err := train(ctx, c, samples, o)
	if err != nil {
		return err
	}
	right := 0
	for _, s := range samples {
		if math.Abs(s.residual(weights)) < 0.5 {
			right++
		}
	}
	right, err = coll.ReduceValue(ctx, c, right, coll.Sum, 0)
	if err == nil && c.Rank() == 0 {
		fmt.Printf("after %d steps, %d of %d samples are classified right\n", o.steps, right, o.total)
	}
	return err
}

func main() {
	n := flag.Int("n", 1, "ranks in this process")
	var o options
	flag.IntVar(&o.total, "samples", 20_000, "samples on all ranks together")
	flag.IntVar(&o.steps, "steps", 50, "steps of gradient descent")
	flag.BoolVar(&o.halves, "bfloat16", false, "average the gradients as BFloat16, in half the bytes")
	flag.Parse()
	if o.total < 1 || o.steps < 0 {
		log.Fatal("-samples must be 1 or more, and -steps 0 or more")
	}
	err := comm.Run(context.Background(), *n, func(ctx context.Context, c *comm.Comm) error {
		return trainAndReport(ctx, c, o)
	}, comm.Launched())
	if err != nil {
		log.Fatal(err)
	}
}
