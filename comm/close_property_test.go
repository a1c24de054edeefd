package comm_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/internal/worldtest"
)

var lostMessages = regexp.MustCompile(`(\d+) messages? (?:was|were) not delivered`)

// countLost adds up the losses that an error reports.
func countLost(err error) (lost int64) {
	for _, match := range lostMessages.FindAllStringSubmatch(fmt.Sprint(err), -1) {
		count, _ := strconv.ParseInt(match[1], 10, 64) // the pattern allows only digits
		lost += count
	}
	return lost
}

// Ranks drop sends to anybody on two communicators, receive some, and close or end while the others still send.
func TestEveryDroppedSendIsReceivedOrCounted(t *testing.T) {
	worldtest.Each(t, func(t *testing.T, path worldtest.Path) {
		for seed := range uint64(worldtest.Load(15, 5)) {
			var sent, received, lost atomic.Int64
			err := path.Try(t, 4, func(ctx context.Context, c *comm.Comm) error {
				dup, err := c.Dup(ctx)
				if err != nil {
					return err
				}
				random, comms := rand.New(rand.NewPCG(seed, uint64(c.Rank()))), []*comm.Comm{c, dup}
				for range random.IntN(200) {
					on := comms[random.IntN(2)]
					if random.IntN(3) == 0 {
						comm.Issend(ctx, on, make([]int64, random.IntN(2)*2000), random.IntN(c.Size()), 0)
						sent.Add(1)
					} else if envelope, found, _ := comm.Iprobe(on, comm.AnySource, 0); found { // its error is that nobody is left
						worldtest.Is(t, comm.WaitAll(comm.Discard(ctx, on, envelope.Source, 0)), nil)
						received.Add(1)
					}
				}
				if random.IntN(2) == 0 {
					lost.Add(countLost(dup.Close(ctx)))
				}
				worldtest.Is(t, ctx.Err(), nil)
				return nil
			})
			if lost.Add(countLost(err)); received.Load()+lost.Load() != sent.Load() {
				t.Fatalf("seed %d: %d were sent, %d received and %d reported lost: %v", seed, sent.Load(), received.Load(), lost.Load(), err)
			}
		}
	})
}
