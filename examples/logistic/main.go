// Logistic trains a logistic regression by gradient descent, on samples that are
// spread over the ranks. The gradient is worked out a bucket at a time, and each
// bucket is summed over the ranks while the next is being computed.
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

// train returns the weights, which have the same bits on every rank.
func train(ctx context.Context, c *comm.Comm, samples []*sample, total, steps int) ([]float64, error) {
	weights, gradient := make([]float64, features), make([]float64, features)
	residuals := make([]float64, len(samples))
	for range steps {
		for i, s := range samples {
			residuals[i] = s.residual(weights)
		}
		var sums []*comm.Request
		for first := 0; first < features; first += bucketLength {
			bucket := gradient[first : first+bucketLength]
			clear(bucket)
			for i, s := range samples {
				for j := range bucket {
					bucket[j] += residuals[i] * s.x[first+j]
				}
			}
			sums = append(sums, coll.Iallreduce(ctx, c, bucket, bucket, coll.Sum))
		}
		if err := comm.WaitAll(sums...); err != nil {
			return nil, err
		}
		for j := range weights {
			weights[j] -= learningRate * gradient[j] / float64(total)
		}
	}
	return weights, nil
}

func trainAndReport(ctx context.Context, c *comm.Comm, total, steps int) error {
	samples := makeSamples(total, c.Rank(), c.Size())
	weights, err := train(ctx, c, samples, total, steps)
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
		fmt.Printf("after %d steps, %d of %d samples are classified right\n", steps, right, total)
	}
	return err
}

func main() {
	n := flag.Int("n", 1, "ranks in this process")
	total := flag.Int("samples", 20_000, "samples on all ranks together")
	steps := flag.Int("steps", 50, "steps of gradient descent")
	if flag.Parse(); *total < 1 || *steps < 0 {
		log.Fatal("-samples must be 1 or more, and -steps 0 or more")
	}
	err := comm.Run(context.Background(), *n, func(ctx context.Context, c *comm.Comm) error {
		return trainAndReport(ctx, c, *total, *steps)
	}, comm.Launched())
	if err != nil {
		log.Fatal(err)
	}
}
