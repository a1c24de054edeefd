package matrix

import (
	"bytes"
	"math/rand/v2"
	"sync"

	"github.com/troupe/troupe/coll"
)

// noise is a hash, so that any rank can work out what any other has.
func noise(a, b, c int) uint64 {
	x := *seed + uint64(a)*0x9e3779b97f4a7c15 + uint64(b)*0xc2b2ae3d27d4eb4f + uint64(c)*0x165667b19e3779f9
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// random gives every rank the same numbers.
func random(stream int) *rand.Rand { return rand.New(rand.NewPCG(*seed, uint64(stream))) }

const longestMessage = 2 << 20

var pool = sync.OnceValue(func() []byte {
	data := make([]byte, 2*longestMessage)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return data
})

// expected returns a sender's numbered message, which must not be written.
func expected(sender, number, length int) []byte {
	return pool()[noise(sender, number, length)%longestMessage:][:length:length]
}

func message(sender, number, length int) []byte { return bytes.Clone(expected(sender, number, length)) }

func (r *rank) received(got []byte, sender, number, length int) {
	if want := expected(sender, number, length); !bytes.Equal(got, want) {
		r.t.Helper()
		r.at("%v, message %d from rank %d", r.doing, number, sender)
		sameSlice(r, "it", got, want)
	}
}

// element is a type to run collectives on, with an operator and its serial twin.
type element[T comparable] struct {
	name        string
	from        func(noise uint64) T
	op          coll.Op[T]
	combine     func(a, b T) T
	commutative bool
}

func (e element[T]) vector(rank, salt, length int) []T {
	v := make([]T, length)
	for i := range v {
		v[i] = e.from(noise(rank, salt, i))
	}
	return v
}

// fold combines the vectors from left to right.
func (e element[T]) fold(vectors [][]T) []T {
	result := append([]T(nil), vectors[0]...)
	for _, v := range vectors[1:] {
		for i := range result {
			result[i] = e.combine(result[i], v[i])
		}
	}
	return result
}

// matrix has padding, and a size that divides no chunk or segment.
type matrix struct {
	A, B, C, D uint32
	Factors    uint16
}

// invertible matrices keep every factor's trace in a product.
func invertible(noise uint64) matrix {
	b, c := uint32(noise), uint32(noise>>32)
	return matrix{1, b, c, 1 + b*c, 1}
}

func multiply(x, y matrix) matrix {
	return matrix{x.A*y.A + x.B*y.C, x.A*y.B + x.B*y.D, x.C*y.A + x.D*y.C, x.C*y.B + x.D*y.D, x.Factors + y.Factors}
}

// wide is longer than the tiny chunks and segments.
type wide [9]uint64

func addWide(a, b wide) wide {
	for i := range a {
		a[i] += b[i]
	}
	return a
}

func keepNothing(_, _ struct{}) struct{} { return struct{}{} }

func add[T coll.Number](a, b T) T { return a + b }

var (
	integers = element[int64]{"int64", func(x uint64) int64 { return int64(x) }, coll.Sum[int64], add[int64], true}
	octets   = element[byte]{"byte", func(x uint64) byte { return byte(x) }, coll.Sum[byte], add[byte], true}
	matrices = element[matrix]{"matrix", invertible, coll.NewOp(multiply), multiply, false}
	wides    = element[wide]{
		"wide", func(x uint64) wide { return wide{x, 4: x >> 7, 8: ^x} }, coll.NewOp(addWide, coll.Commutative()), addWide, true,
	}
	nothings = element[struct{}]{
		"zero-size", func(uint64) struct{} { return struct{}{} }, coll.NewOp(keepNothing, coll.Commutative()), keepNothing, true,
	}
)
