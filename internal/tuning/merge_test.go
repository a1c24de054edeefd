package tuning

import (
	"math/rand/v2"
	"testing"

	"github.com/troupe/troupe/internal/sched"
)

func TestMergeChangesOnlyWhatWasTimed(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	names := []string{auto, "ring", "rabenseifner"}
	var table *Table
	for range 500 {
		winners, least, largest := map[int]string{}, 1<<30, 0
		for range 1 + random.IntN(3) {
			size := 1 << random.IntN(24) / 2
			winners[size], least, largest = names[random.IntN(len(names))], min(least, size), max(largest, size)
		}
		merged, err := table.Merge(8, 1, "note", Winners{"allreduce": winners})
		alone, aloneErr := New(8, 1, "", RulesFrom("allreduce", winners))
		if err != nil || aloneErr != nil {
			t.Fatal(err, aloneErr)
		}
		for size := 1; size < 1<<26; size += 1 + size/5 {
			want := table
			if (least <= lineBytes || size >= least/reach) && size < reach*max(largest, lineBytes) || table == nil {
				want = alone
			}
			if merged.Choose(sched.Allreduce, 8, 1, size) != want.Choose(sched.Allreduce, 8, 1, size) {
				t.Fatalf("at %d bytes, merging %v gives %v, unlike %v", size, winners, merged.Rules(), want.Rules())
			}
		}
		table = merged
	}
}
