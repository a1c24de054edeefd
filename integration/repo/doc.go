// Package repo holds the repository's rules as tests: which package may import
// which, what is exported, and that the manual's code works. Its tests import only public packages.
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
// The programs of the README and the tutorial are also run. A text block after each
// holds the lines that it prints. A sh block in between may start it as ./app.
package repo
