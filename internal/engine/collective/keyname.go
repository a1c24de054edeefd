package collective

import (
	"hash/fnv"
	"math"
	"reflect"
	"strconv"
)

// Key is a key as the program has given it. The zero Key is none.
type Key struct {
	name               string // of a key that is a string
	number             uint64
	set, signed, named bool
}

// KeyOf returns the key for a string or a number.
func KeyOf[K ~string | ~int | ~uint64](k K) Key {
	switch v := reflect.ValueOf(k); {
	case v.CanInt():
		return Key{number: uint64(v.Int()), set: true, signed: true}
	case v.CanUint():
		return Key{number: v.Uint(), set: true}
	default:
		hash := fnv.New64a()
		hash.Write([]byte(v.String()))
		return Key{name: v.String(), number: hash.Sum64(), set: true, named: true}
	}
}

// String returns the key as the program wrote it.
func (k *Key) String() string {
	switch {
	case k.named:
		return k.name
	case k.signed:
		return strconv.FormatInt(int64(k.number), 10)
	}
	return strconv.FormatUint(k.number, 10)
}

// UseKey gives a call that has begun a key, unless that is none.
func (d *Spec) UseKey(k *Key) {
	if !k.set {
		return
	}
	// A tag has 63 bits. Scrambling first makes keys that share one as unlikely as any others.
	d.Key, d.Keyed = int64((k.number^k.number>>63*0x2545f4914f6cdd1d)&math.MaxInt64), true
	if d.Observed() {
		d.SetKey(k.String())
	}
}
