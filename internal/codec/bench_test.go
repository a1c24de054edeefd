package codec

import "testing"

func benchmark[T any](b *testing.B, name string, v T) {
	data := encoded(b, v)
	b.Run(name+"/marshal", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			_, _ = Marshal(v)
		}
	})
	b.Run(name+"/unmarshal", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			_, _ = Unmarshal[T](data)
		}
	})
}

func BenchmarkCodec(b *testing.B) {
	benchmark(b, "int", 7)
	benchmark(b, "struct", plain{Base: Base{1, "note"}, Blob: []byte("abc"), Counts: map[int16][]string{1: {"a", "b"}}})
	benchmark(b, "structs", make([]Base, 1000))
	benchmark(b, "floats", make([]float64, 1<<17))
}
