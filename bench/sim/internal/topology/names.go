package topology

import (
	"cmp"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// numbering names the hosts of a cluster or a cabinet: a prefix, a number and a suffix.
type numbering struct {
	affixes
	spans []span
}

type affixes struct{ prefix, suffix string }

// span is a range of hosts' numbers.
type span struct {
	first, last int
	start       point // the host with the first
	line        int
}

func (n *numbering) name(offset int) string {
	s := n.spans[sort.Search(len(n.spans)-1, func(i int) bool { return n.spans[i+1].start.offset > offset })]
	return n.prefix + strconv.Itoa(s.first+offset-s.start.offset) + n.suffix
}

// mostSpans bounds a radical's memory.
const mostSpans = 1 << 18

// parseRadical reads a list of numbers and ranges, such as 0-63,70, and gives a member that many hosts.
func parseRadical(radical string, m *member, line int) (spans []span, err error) {
	if strings.Count(radical, ",") >= mostSpans {
		return nil, badArgument("it has more than %d ranges", mostSpans)
	}
	for item := range strings.SplitSeq(radical, ",") {
		low, high, isRange := strings.Cut(item, "-")
		if !isRange {
			high = low
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(low), 10, 31)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(high), 10, 31)
		if firstErr != nil || lastErr != nil || last < first {
			return nil, badArgument("%.40q is not a host's number or a rising range, as in 0-63,70", item)
		}
		spans = append(spans, span{int(first), int(last), point{m, m.hosts}, line})
		m.hosts += int(last-first) + 1
	}
	return spans, nil
}

// directory finds hosts, routers and zones by name.
type directory struct {
	named    map[string]*member
	numbered map[affixes][]span // by rising number, once sorted
}

// sort readies the directory for find, and refuses a number that is given twice with the same affixes.
func (d *directory) sort() (err error) {
	errLine := 0
	for a, spans := range d.numbered {
		slices.SortStableFunc(spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
		for i := 1; i < len(spans); i++ {
			line := max(spans[i].line, spans[i-1].line)
			if spans[i].first <= spans[i-1].last && (err == nil || line < errLine) {
				name := a.prefix + strconv.Itoa(spans[i].first) + a.suffix
				errLine, err = line, atLine(line, badArgument("host %d is listed twice, as %.80q", spans[i].first, name))
			}
		}
	}
	return err
}

func (d *directory) find(name string) (point, error) {
	if m := d.named[name]; m != nil {
		return point{member: m}, nil
	}
	if p, found := d.findNumbered(name); found {
		return p, nil
	}
	return point{}, badArgument("no host, router or zone is named %.80q", name)
}

// findNumbered tries each run of digits in a name as the number.
func (d *directory) findNumbered(name string) (point, bool) {
	for start := 0; start < len(name) && len(d.numbered) > 0; start++ {
		number := 0
		for end := start; end < len(name) && '0' <= name[end] && name[end] <= '9' && number < 1<<31; end++ {
			number = 10*number + int(name[end]-'0')
			spans := d.numbered[affixes{name[:start], name[end+1:]}]
			i := sort.Search(len(spans), func(i int) bool { return spans[i].last >= number })
			if i < len(spans) && spans[i].first <= number {
				return point{spans[i].start.member, spans[i].start.offset + number - spans[i].first}, true
			}
			if number == 0 { // no number begins with a zero
				break
			}
		}
	}
	return point{}, false
}
