package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/tool/launch"
	"github.com/troupe/troupe/internal/tool/report"
	"github.com/troupe/troupe/internal/tool/workload"
	"github.com/troupe/troupe/internal/vars"
)

func addAlgorithmFlag(cmd *cobra.Command, plan *workload.Plan) {
	cmd.Flags().StringSliceVar(&plan.Algorithms, "algo", nil, "use each `NAME` in turn: an algorithm, all, or auto (default auto)")
}

func addSizeAndSetFlags(cmd *cobra.Command, plan *workload.Plan, sets *[]string) {
	var sizes []string
	for _, size := range append(workload.DefaultSizes(), plan.MoreSizes...) {
		sizes = append(sizes, vars.FormatBytes(size))
	}
	cmd.Flags().StringSliceVar(&plan.Sizes, "sizes", nil,
		"a `LIST` of bytes in a rank's vector, or in each of its blocks, or ranges such as 8..64MiB:4 (default "+strings.Join(sizes, ",")+")")
	cmd.Flags().StringArrayVar(sets, "set", nil, "give every rank `VAR=VALUE` (see troupe vars); may be repeated")
}

// loadSettings applies --set to this process's environment.
func loadSettings(sets []string) (settings vars.Settings, assignments []vars.Assignment, err error) {
	if _, err := rankEnvironment(os.Environ(), sets); err != nil {
		return settings, nil, err
	}
	for _, set := range sets {
		name, value, _ := strings.Cut(set, "=")
		assignments = append(assignments, vars.Assignment{Name: strings.TrimSpace(name), Value: strings.TrimSpace(value)})
	}
	settings, err = vars.Load(os.Environ(), assignments)
	return settings, assignments, err
}

// untilInterrupted lets the first Ctrl-C end run through its context, so that
// it can clean up and show what it has. A second one ends the process.
func untilInterrupted(cmd *cobra.Command, run func(*cobra.Command) error) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), launch.EndingSignals()...)
	defer stop()
	context.AfterFunc(ctx, stop)
	cmd.SetContext(ctx)
	err := run(cmd)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// resultOutput is what bench and sim do with their results.
type resultOutput struct {
	format, html, svg string
	overlays          []string
	inputs            []string // the command's other files, which no picture may replace
	scales            bool     // the cases run on several numbers of ranks
	// reviseSaved, if set, is applied to each result of the overlays.
	reviseSaved func(report.Result) report.Result
}

func (o *resultOutput) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.format, "format", "table", "print results as `FORMAT`: table, csv, json, or go for benchstat")
	flags.StringVar(&o.html, "html", "", "also write a page with charts to `FILE`")
	flags.StringVar(&o.svg, "svg", "", "also write the charts alone to `FILE`")
	flags.StringArrayVar(&o.overlays, "overlay", nil, "add the run that --format json saved in `FILE`; may be repeated")
}

// collect prints the saved runs, and then what produce emits, even if it fails
// part of the way. Whatever can be refused is refused before it starts.
func (o *resultOutput) collect(cmd *cobra.Command, cases []workload.Case, produce func(emit func(report.Result) error) error) error {
	writer, err := report.NewWriter(cmd.OutOrStdout(), o.format)
	if err != nil {
		return err
	}
	var saved []report.Result
	for _, path := range o.overlays {
		results, err := report.Load(path)
		if err != nil {
			return err
		}
		saved = append(saved, results...)
	}
	for i := 0; i < len(saved) && o.reviseSaved != nil; i++ {
		saved[i] = o.reviseSaved(saved[i])
	}
	sized := o.scales || slices.ContainsFunc(cases, func(c workload.Case) bool { return c.Bytes > 0 }) ||
		slices.ContainsFunc(saved, func(r report.Result) bool { return r.Bytes > 0 || r.Ranks != saved[0].Ranks })
	if o.svg != "" && !sized {
		return fmt.Errorf("%w: --svg has nothing to chart, since no case has a size above 0", faults.ErrArgument)
	}
	pictures := []struct {
		path string
		draw func(io.Writer, []report.Result) error
	}{{o.html, report.HTML}, {o.svg, report.SVG}}
	err = o.checkFiles(cmd)
	for i := 0; i < len(saved) && err == nil; i++ {
		err = writer.Add(saved[i])
	}
	if err != nil {
		return err
	}
	if produce != nil {
		if err = produce(writer.Add); len(writer.Results()) == len(saved) {
			return err
		}
	}
	err = cmp.Or(err, writer.Close())
	for _, picture := range pictures {
		if picture.path != "" {
			err = cmp.Or(err, writeFile(picture.path, func(out io.Writer) error { return picture.draw(out, writer.Results()) }))
		}
	}
	return err
}

func (o *resultOutput) checkFiles(cmd *cobra.Command) error {
	for _, path := range o.overlays {
		if printsTo(cmd, path) {
			return fmt.Errorf("%w: %s is also where this command prints, so its results would be there twice", faults.ErrArgument, path)
		}
	}
	outputs := slices.DeleteFunc([]string{o.html, o.svg}, func(path string) bool { return path == "" })
	err := checkOutputs(cmd, outputs, slices.Concat(o.overlays, o.inputs))
	for _, path := range outputs {
		err = cmp.Or(err, checkReplaceable(path))
	}
	return err
}

// runsOf yields the longest runs of neighbours that belong together.
func runsOf[T any](list []T, together func(a, b T) bool) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for rest := list; len(rest) > 0; {
			end := slices.IndexFunc(rest, func(item T) bool { return !together(rest[0], item) })
			if end < 0 {
				end = len(rest)
			}
			if !yield(rest[:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

// caseProgress is a bar that shows only on a terminal. Failing to draw it is no reason to stop.
type caseProgress struct {
	bar  *progressbar.ProgressBar
	done int
}

const ticksPerCase = 100

func newCaseProgress(stderr io.Writer, cases int) *caseProgress {
	if f, ok := stderr.(*os.File); !ok || !term.IsTerminal(int(f.Fd())) {
		stderr = io.Discard
	}
	return &caseProgress{bar: progressbar.NewOptions(cases*ticksPerCase, progressbar.OptionSetWriter(stderr),
		progressbar.OptionSetWidth(12), progressbar.OptionShowDescriptionAtLineEnd(), progressbar.OptionClearOnFinish())}
}

// show names the current case, of which a fraction is done.
func (p *caseProgress) show(what string, fraction float64) {
	_ = p.bar.Set(p.done*ticksPerCase + int(fraction*(ticksPerCase-1)))
	p.bar.Describe(fmt.Sprintf("%.44s", what))
}

func (p *caseProgress) next(what string) {
	p.done++
	p.show(what, 0)
}

func (p *caseProgress) clear() { _ = p.bar.Clear() }
