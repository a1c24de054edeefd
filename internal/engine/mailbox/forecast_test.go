package mailbox

import "testing"

func TestForecastPollsOnlyInTheWaitsThatPollingEnds(t *testing.T) {
	const repeats = 10 * trialEvery
	for _, pattern := range []string{"S", "L", "LS", "LLS", "LSS", "LSSS", "LLSS"} {
		var f forecast
		var sleptInShort, polledInLong, long int
		for repeat := range 8 + repeats {
			if repeat == 8 { // it has had time to learn
				sleptInShort, polledInLong, long = 0, 0, 0
			}
			for _, wait := range pattern {
				polls := f.pollingPays()
				f.record(wait == 'L')
				switch {
				case wait == 'L' && polls:
					polledInLong++
					long++
				case wait == 'L':
					long++
				case !polls:
					sleptInShort++
				}
			}
		}
		if sleptInShort > 0 || polledInLong != long/trialEvery {
			t.Errorf("%s: it slept in %d short waits, and polled in %d of %d long ones", pattern, sleptInShort, polledInLong, long)
		}
	}
}

func TestForecastPollsAgainOnceWaitsAreShort(t *testing.T) {
	var f forecast
	for range 100 {
		f.record(true)
	}
	f.record(false)
	if !f.pollingPays() {
		t.Error("after a short wait, the next doesn't poll")
	}
}
