package bench

import (
	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/internal/tool/workload"
)

// element is what a benchmark needs to know of a type.
type element[T comparable] struct {
	of        func(float64) T
	value     func(T) float64
	operators [workload.Avg + 1]coll.Op[T]
}

// operations makes a trial's operation, for each type of element.
var operations = [...]func(*trial) (operation, error){
	workload.Float32:  number(coll.Avg[float32]).operation,
	workload.Float64:  number(coll.Avg[float64]).operation,
	workload.Float16:  half(coll.ToFloat16).operation,
	workload.BFloat16: half(coll.ToBFloat16).operation,
	workload.Int32:    number[int32](nil).operation,
	workload.Int64:    number[int64](nil).operation,
	workload.Uint8:    number[uint8](nil).operation,
}

type numeric interface {
	coll.Integer | ~float32 | ~float64
}

func number[T numeric](avg coll.Op[T]) element[T] {
	return element[T]{
		of:    func(x float64) T { return T(x) },
		value: func(x T) float64 { return float64(x) },
		operators: [...]coll.Op[T]{
			workload.Sum: coll.Sum[T], workload.Prod: coll.Prod[T], workload.Min: coll.Min[T], workload.Max: coll.Max[T], workload.Avg: avg,
		},
	}
}

func half[T interface {
	coll.Float16 | coll.BFloat16
	Float32() float32
}](convert func(dst []T, src []float32)) element[T] {
	e := number(coll.Avg[T])
	e.value = func(x T) float64 { return float64(x.Float32()) }
	e.of = func(x float64) T {
		var one [1]T
		convert(one[:], []float32{float32(x)})
		return one[0]
	}
	return e
}

func (e element[T]) operation(t *trial) (operation, error) {
	d := newData(t, e)
	switch op := t.what.Op; {
	case op == workload.Call || op == workload.CallAll:
		return d.serviceCall()
	case op.Dimensions() > 0:
		return d.halo()
	case op.Paired():
		return d.messages(), nil
	case op.Reduces():
		return d.reduction(), nil
	case t.what.Form.Has(workload.Uneven):
		return d.uneven(), nil
	}
	return d.even(), nil
}
