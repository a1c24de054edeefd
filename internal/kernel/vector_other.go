//go:build !amd64 || purego

package kernel

// Vectorised reports whether Sum, Min and Max use vector instructions.
func Vectorised() bool { return false }

func vectorSum(portable byKind) byKind { return portable }
func vectorMin(portable byKind) byKind { return portable }
func vectorMax(portable byKind) byKind { return portable }
