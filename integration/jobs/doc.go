// Package jobs has only tests. They run jobs of real processes, under real
// launchers and across network namespaces, and make their ranks fail.
package jobs
