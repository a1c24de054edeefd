package main

import (
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/integration/internal/crew"
)

func TestMain(m *testing.M) {
	crew.Play(roles)
	m.Run()
}

func TestShortSoak(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the soak counts what a process holds in Linux's /proc")
	}
	done, err := soak(options{seed: 1, duration: 4 * time.Second, killEvery: time.Second / 2, patience: 30 * time.Second}, t.Output())
	if err != nil {
		t.Fatal(err)
	}
	if done.kills == 0 || done.arrivals <= newcomers {
		t.Errorf("no rank was replaced: %v", done)
	}
}

func TestGrowthIsToldFromNoise(t *testing.T) {
	var noisy, leaking history
	for i := range censuses {
		noisy = append(noisy, census{5000 + i%7*900, 9000, 40 + i%4*10, 30, 8, 1})
		leaking = append(leaking, census{5000, 9000, 40, 30 + i, 8, 1})
	}
	if err := noisy.growth(); err != nil {
		t.Error(err)
	}
	if err := leaking.growth(); err == nil || !strings.HasPrefix(err.Error(), "descriptors grew") {
		t.Errorf("a leak of descriptors gives %v", err)
	}
}
