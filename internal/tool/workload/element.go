package workload

// Type is the type of the elements that a case sends.
type Type uint8

// The types. The zero one is the default.
const (
	Float32 Type = iota
	Float64
	Float16
	BFloat16
	Int32
	Int64
	Uint8
)

var typeTable = [...]struct {
	name string
	// exact is the number up to which the type holds every whole one, or a lower one that is ample.
	bytes, exact int
}{
	Float32: {"float32", 4, 1 << 24}, Float64: {"float64", 8, 1 << 24}, Float16: {"float16", 2, 1 << 11}, BFloat16: {"bfloat16", 2, 1 << 8},
	Int32: {"int32", 4, 1 << 24}, Int64: {"int64", 8, 1 << 24}, Uint8: {"uint8", 1, 255},
}

// Types lists every type.
func Types() []Type { return []Type{Float32, Float64, Float16, BFloat16, Int32, Int64, Uint8} }

var typeAliases = map[string]Type{
	"": Float32, "float": Float32, "fp32": Float32, "double": Float64, "fp64": Float64,
	"half": Float16, "fp16": Float16, "bf16": BFloat16, "byte": Uint8,
}

// ParseType also takes the names that C, NCCL and PyTorch use. Empty is the default.
func ParseType(name string) (Type, error) {
	if t, ok := typeAliases[bare(name)]; ok {
		return t, nil
	}
	return choose("element type", name, Types())
}

func (t Type) String() string { return typeTable[t].name }

// Bytes returns the size of an element.
func (t Type) Bytes() int { return typeTable[t].bytes }

// Exact returns a number up to which sums of whole numbers are exact.
func (t Type) Exact() int { return typeTable[t].exact }

// IsFloat reports whether t is a floating-point type.
func (t Type) IsFloat() bool { return t <= BFloat16 }

// Operator is what a reduction does.
type Operator uint8

// The operators. The zero one is the default.
const (
	Sum Operator = iota
	Prod
	Min
	Max
	Avg
)

// Operators lists every operator.
func Operators() []Operator { return []Operator{Sum, Prod, Min, Max, Avg} }

// ParseOperator takes empty for the default.
func ParseOperator(name string) (Operator, error) {
	if bare(name) == "" {
		return Sum, nil
	}
	return choose("operator", name, Operators())
}

func (o Operator) String() string { return [...]string{"sum", "prod", "min", "max", "avg"}[o] }
