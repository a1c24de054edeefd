package rendezvous

import (
	"encoding/binary"
	"fmt"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/vars"
)

const (
	modulePath = "github.com/troupe/troupe"

	// protocolVersion covers the messages of the rendezvous and the values kept in PMI.
	protocolVersion = 1
)

// terms are the things that all processes of a job must have in common.
type terms []vars.Assignment

// BuildTerms lists what two programs must have in common, whatever their jobs.
func BuildTerms() []vars.Assignment {
	return append([]vars.Assignment{
		{Name: "the start-up protocol's version", Value: strconv.Itoa(protocolVersion)},
		{Name: "Troupe's version", Value: Release()},
	}, MachineTerms()...)
}

// MachineTerms are the part of BuildTerms that a service's members must have in common too.
func MachineTerms() []vars.Assignment {
	byteOrder := "big-endian"
	if binary.NativeEndian.Uint16([]byte{1, 0}) == 1 {
		byteOrder = "little-endian"
	}
	return []vars.Assignment{
		{Name: "the byte order", Value: byteOrder},
		{Name: "the word size", Value: strconv.Itoa(strconv.IntSize) + " bits"},
	}
}

func newTerms(config Config, size int) terms {
	tlsDir := "unset" // the paths may differ
	if config.TLS.HasDirectory() {
		tlsDir = "set"
	}
	return slices.Concat(BuildTerms(), terms{
		{Name: "the number of processes", Value: strconv.Itoa(size)},
		{Name: "tls_dir", Value: tlsDir},
	}, config.MustAgree)
}

// Release is the version of Troupe that this program links.
func Release() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == modulePath && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
}

func (t terms) describe(name string) string {
	at := slices.IndexFunc(t, func(term vars.Assignment) bool { return term.Name == name })
	if at < 0 {
		return "unknown"
	}
	return strconv.Quote(t[at].Value)
}

// differences lists what two ranks disagree on, or is empty.
func differences(rankA int, a terms, rankB int, b terms) string {
	if slices.Equal(a, b) {
		return ""
	}
	if rankA > rankB {
		rankA, a, rankB, b = rankB, b, rankA, a
	}
	var found []string
	for _, term := range slices.Concat(a, b) {
		inA, inB := a.describe(term.Name), b.describe(term.Name)
		text := fmt.Sprintf("%s is %s on rank %d and %s on rank %d", term.Name, inA, rankA, inB, rankB)
		if inA != inB && !slices.Contains(found, text) {
			found = append(found, text)
		}
	}
	return strings.Join(found, "; ")
}

func errMismatch(differences string) error {
	return fmt.Errorf("%w: %s", faults.ErrMismatch, differences)
}

// nameRanks writes ascending ranks as "rank 2" or "ranks 1, 4-7".
func nameRanks(ranks []int) string {
	if len(ranks) == 1 {
		return "rank " + strconv.Itoa(ranks[0])
	}
	var runs []string
	for first := 0; first < len(ranks); {
		last := first
		for last+1 < len(ranks) && ranks[last+1] == ranks[last]+1 {
			last++
		}
		run := strconv.Itoa(ranks[first])
		if last > first {
			run += "-" + strconv.Itoa(ranks[last])
		}
		runs, first = append(runs, run), last+1
	}
	return "ranks " + strings.Join(runs, ", ")
}
