package nats_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/plugins/ftb/nats"
)

func TestFollowSaysThatItHasLostTheServerForAWhile(t *testing.T) {
	address, stop := startServer(t, "-1", "")
	settings := map[string]string{"url": address}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	events := must(nats.Follow(ctx, settings))
	stop()
	startServer(t, strings.TrimPrefix(address, "127.0.0.1:"), "")
	sink := must(open(t, settings))
	var publishing sync.WaitGroup
	defer publishing.Wait()
	defer cancel()
	publishing.Go(func() {
		for ctx.Err() == nil && sink.Publish(ctx, event("")) == nil { // the first are those that it misses
			time.Sleep(10 * time.Millisecond)
		}
	})
	var errs []error
	for _, err := range events {
		if err == nil {
			break
		}
		errs = append(errs, err)
	}
	if len(errs) != 1 || !strings.Contains(errs[0].Error(), "missed") || ctx.Err() != nil {
		t.Errorf("before the next event came the errors %v", errs)
	}
}
