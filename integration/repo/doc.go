// Package repo holds the repository's rules as tests: which package may import
// which, what is exported, and that the manual's code compiles. It imports nothing of Troupe's.
//
// docs/api.txt lists the exported API. After adding to it, run
//
//	go test ./integration/repo -run API -update
//
// Every Go block of a Markdown page is compiled. One with a package clause is
// taken as it is. Any other is a fragment, a mix of declarations and statements:
//
//   - The statements become the body of a function that returns an error.
//   - ctx, c, err and t are in scope, as are Troupe's public packages and the
//     usual standard ones. Nothing has to be used.
//   - Whatever else it needs goes in a comment right before the block, such as
//     <!-- go: var sums []float64 -->.
//
// The README's first program is also run. If a text block follows it, that must hold the lines it prints.
package repo
