//go:build !unix

package rendezvous

import "testing"

func underPMI(t *testing.T, _ int, _ bool) (struct{}, []Config) {
	t.Skip("PMI needs Unix")
	return struct{}{}, nil
}
