package admission

import (
	"encoding/base64"
	"reflect"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/network/auth"
	"github.com/troupe/troupe/internal/network/membership"
	"github.com/troupe/troupe/internal/vars"
)

// The bytes are what this protocol's first release writes, so they never change.
func TestMessagesOfTheFirstReleaseAreReadWhole(t *testing.T) {
	contact := Contact{membership.MemberID{Job: "job"}, "192.0.2.1:7400", "host", "release"}
	view := Record[string]{Identity{"group", 1, 2, 3, true}, []Entry[string]{{contact, "detail"}}}
	summary := view.Summary()
	summary.Terms = []vars.Assignment{{Name: "netmod", Value: "tcp"}}
	own := status{"name", "process", contact.ID, summary}

	readsAs(t, visit[string]{status{Name: "name"}, &Application[string]{view.Members[0], 4, 5}}, `
AAAAtYKmU3RhdHVzhKROYW1lpG5hbWWnUHJvY2Vzc6CkU2VsZoKjSm9ioKRSYW5rAKRWaWV3wKtBcHBsaWNhdGlvboOlRW50cnmFoklEgqNKb2Kjam9ipFJh
bmsAp0FkZHJlc3OuMTkyLjAuMi4xOjc0MDCkSG9zdKRob3N0p1JlbGVhc2WncmVsZWFzZaZEZXRhaWymZGV0YWlspFNlZW7PAAAAAAAAAASlU2luY2XTAAAA
AAAAAAU=`)
	readsAs(t, answer[string]{own, &view, "problem"}, `
AAABpoOmU3RhdHVzhKROYW1lpG5hbWWnUHJvY2Vzc6dwcm9jZXNzpFNlbGaCo0pvYqNqb2KkUmFuawCkVmlld4elR3JvdXClZ3JvdXCnRm91bmRlZNMAAAAA
AAAAAaVFcG9jaM8AAAAAAAAAAqdDb250ZXh0zwAAAAAAAAADpkhpZGRlbsOnTWVtYmVyc5GEoklEgqNKb2Kjam9ipFJhbmsAp0FkZHJlc3OuMTkyLjAuMi4x
Ojc0MDCkSG9zdKRob3N0p1JlbGVhc2WncmVsZWFzZaVUZXJtc5GCpE5hbWWmbmV0bW9kpVZhbHVlo3RjcKdXZWxjb21lhqVHcm91cKVncm91cKdGb3VuZGVk
0wAAAAAAAAABpUVwb2NozwAAAAAAAAACp0NvbnRleHTPAAAAAAAAAAOmSGlkZGVuw6dNZW1iZXJzkYWiSUSCo0pvYqNqb2KkUmFuawCnQWRkcmVzc64xOTIu
MC4yLjE6NzQwMKRIb3N0pGhvc3SnUmVsZWFzZadyZWxlYXNlpkRldGFpbKZkZXRhaWynUHJvYmxlbadwcm9ibGVt`)
	readsAs(t, ready{6}, `AAAAEoGnQ29udGV4dM8AAAAAAAAABg==`)
}

func readsAs[T any](t *testing.T, want T, encoded string) {
	t.Helper()
	got, err := auth.ReadMessage[T](base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)), maxAnswerBytes)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}
