package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/tool/report"
)

// slowerThanBaseline is an exit status of its own, so that a script can tell it from a run that failed.
const slowerThanBaseline exitStatus = 3

// baselineCheck compares results with a saved run. Without --baseline it does nothing.
type baselineCheck struct {
	path, thresholdText string
	percent             float64
	saved               *report.Baseline
	judged              []report.Result
}

func (b *baselineCheck) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&b.path, "baseline", "", "exit with status 3 if a case is slower than in the run that --format json saved in `FILE`")
	cmd.Flags().StringVar(&b.thresholdText, "threshold", "20%", "let a case take `PERCENT` longer than in the baseline")
}

func (b *baselineCheck) check(cmd *cobra.Command) (err error) {
	number, hasSign := strings.CutSuffix(strings.TrimSpace(b.thresholdText), "%")
	b.percent, err = strconv.ParseFloat(strings.TrimSpace(number), 64)
	switch {
	case b.path == "" && (cmd.Flags().Changed("threshold") || cmd.Flags().Changed("baseline")):
		return fmt.Errorf("%w: name the run to compare with, as --baseline FILE", faults.ErrArgument)
	case err != nil || !(b.percent >= 0) || math.IsInf(b.percent, 0):
		return fmt.Errorf("%w: --threshold is %.40q, but must be a percentage such as 10%%", faults.ErrArgument, b.thresholdText)
	case !hasSign && b.percent > 0 && b.percent < 2:
		return fmt.Errorf("%w: --threshold %g could be a share, a factor or a percentage; write it with %%", faults.ErrArgument, b.percent)
	}
	return nil
}

func (b *baselineCheck) load(cmd *cobra.Command) error {
	if b.path == "" {
		return nil
	}
	if printsTo(cmd, b.path) {
		return fmt.Errorf("%w: the baseline %s is also where this command prints", faults.ErrArgument, b.path)
	}
	results, err := report.Load(b.path)
	b.saved = report.NewBaseline(results, b.percent/100)
	return err
}

// checkCases refuses, before minutes are spent, a run that has nothing in common with the baseline.
func (b *baselineCheck) checkCases(stages []stage) error {
	if b.saved == nil || slices.ContainsFunc(stages, func(s stage) bool { return b.saved.MayHave(s.ranks, s.cases) }) {
		return nil
	}
	return b.nothingInCommon()
}

func (b *baselineCheck) nothingInCommon() error {
	return fmt.Errorf("%w: %s has none of these cases; use the operations, sizes, ranks, hosts and netmods that it was made with",
		faults.ErrArgument, b.path)
}

func (b *baselineCheck) judge(r report.Result) report.Result {
	if b.saved != nil {
		r = b.saved.Judge(r)
		b.judged = append(b.judged, r)
	}
	return r
}

// conclude sums up the verdicts, and returns the command's status.
func (b *baselineCheck) conclude(stderr io.Writer) error {
	if b.saved == nil {
		return nil
	}
	verdicts := map[string]int{}
	for _, r := range b.judged {
		verdicts[r.Verdict]++
		if r.Verdict == report.Slower {
			fmt.Fprintf(stderr, "Slower: %s takes %.2f times as long.\n", r.Describe(), r.Seconds/r.Baseline)
		}
	}
	compared := len(b.judged) - verdicts[""]
	if compared == 0 {
		return b.nothingInCommon()
	}
	for _, difference := range b.saved.Differences(b.judged) {
		fmt.Fprintf(stderr, "Since the baseline, %s.\n", difference)
	}
	if verdicts[""] > 0 {
		fmt.Fprintf(stderr, "The baseline lacks %s.\n", english.Plural(verdicts[""], "case", ""))
	}
	if verdicts[report.Noisy] > 0 {
		fmt.Fprintf(stderr, "Noise can explain %s past the threshold.\n", english.Plural(verdicts[report.Noisy], "case", ""))
	}
	fmt.Fprintf(stderr, "Over %g%% slower than %s: %d of %s.\n", b.percent, b.path, verdicts[report.Slower], english.Plural(compared, "case", ""))
	if verdicts[report.Slower] > 0 {
		return slowerThanBaseline
	}
	return nil
}
