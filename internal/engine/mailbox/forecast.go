package mailbox

const (
	historyWaits = 4
	// Polling is given up after so many long waits in a row that had the same history.
	longInARow = 2
	// Two ranks that both sleep make each other's waits long. So one wait in so many polls anyway.
	trialEvery = 32
)

// forecast says whether polling is likely to end the next wait, as a processor predicts a branch:
// from what has followed before when the last few waits went as they now have. So a server that waits long
// for each request, and then briefly for its peers, sleeps at once in the first and polls in the second.
// The zero value says to poll.
type forecast struct {
	history  uint8                    // a bit for each of the last waits, set if it was long
	long     [1 << historyWaits]uint8 // by history, how many long waits have followed in a row
	unpolled uint8                    // waits since the last trial
}

// pollingPays is asked once in each wait that its first polls have not ended. record must follow.
func (f *forecast) pollingPays() bool {
	if f.long[f.history] < longInARow {
		return true
	}
	f.unpolled = (f.unpolled + 1) % trialEvery
	return f.unpolled == 0
}

// record takes the outcome of a wait. It was long if polling for all of the spin variable would not have ended it.
func (f *forecast) record(long bool) {
	count := &f.long[f.history]
	f.history = f.history << 1 % (1 << historyWaits)
	if !long {
		*count = 0
		return
	}
	*count = min(*count+1, longInARow)
	f.history |= 1
}
