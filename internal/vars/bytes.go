package vars

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/troupe/troupe/faults"
)

// unitLetters are the prefixes of 1024, 1024² and so on.
const unitLetters = "KMGTPE"

// ParseBytes reads a size. Every unit is a power of 1024, so 64k, 64KB, 64KiB
// and "64 kib" are all 65536. A fraction must come to whole bytes, as 1.5M does.
func ParseBytes(text string) (int, error) {
	text = strings.TrimSpace(text)
	n, err := parseBytes(text)
	if err != nil {
		return 0, fmt.Errorf("%w: size %.80q: %w", faults.ErrArgument, text, err)
	}
	return n, nil
}

func parseBytes(text string) (int, error) {
	const longest = 64 // bounds the arithmetic
	if strings.HasPrefix(text, "-") {
		return 0, errors.New("a size can't be negative")
	}
	unit := strings.TrimLeft(text, "0123456789.")
	number := text[:len(text)-len(unit)]
	shift, known := unitShift(strings.ToUpper(strings.TrimSpace(unit)))
	var n big.Rat
	if known && len(number) <= longest {
		_, known = n.SetString(number)
	}
	if !known || len(number) > longest {
		return 0, errors.New("want a size such as 4096, 64k or 1MiB")
	}
	n.Mul(&n, big.NewRat(1<<shift, 1))
	if !n.IsInt() {
		return 0, errors.New("that is not a whole number of bytes")
	}
	if !n.Num().IsInt64() || n.Num().Int64() > math.MaxInt {
		return 0, errors.New("that is too large")
	}
	return int(n.Num().Int64()), nil
}

func unitShift(unit string) (shift int, ok bool) {
	if unit == "" || unit == "B" {
		return 0, true
	}
	power := strings.IndexByte(unitLetters, unit[0]) + 1
	rest := unit[1:]
	return 10 * power, power > 0 && (rest == "" || rest == "B" || rest == "I" || rest == "IB")
}

// FormatBytes writes a size exactly, in the largest unit that divides it:
// 64KiB, but 25000.
func FormatBytes(n int) string {
	power := 0
	for n != 0 && n%1024 == 0 {
		n /= 1024
		power++
	}
	if power == 0 {
		return strconv.Itoa(n)
	}
	return strconv.Itoa(n) + unitLetters[power-1:power] + "iB"
}
