package rendezvous

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"os"
	"slices"
	"strconv"
	"strings"
)

// A launcher's variables are inherited, so a process may hold some that describe another: the
// one that ran an inner launcher, or the rank that started it. Troupe lists fingerprints of
// those that it knows to be so. For the rest, the ancestors' environments show which came last.
const (
	// envOuter lists the launchers that troupe run itself ran under.
	envOuter = "TROUPE_LAUNCHER_OUTER"
	// envJoined is set by a process while it is in a job: its id, and then its launchers.
	envJoined = "TROUPE_LAUNCHER_JOINED"

	maxAncestors = 64
)

// fingerprint sums up one launch by this convention.
func (c *convention) fingerprint(env environment, more ...string) string {
	digest := fnv.New64a()
	for _, name := range slices.Concat([]string{c.rank}, c.sizes, c.marks) {
		fmt.Fprintln(digest, name, env[name])
	}
	fmt.Fprintln(digest, more)
	return strconv.FormatUint(digest.Sum64(), 36)
}

// socket identifies PMI's socket if this process has inherited it. Two launches of mpiexec may differ in nothing else.
func (c *convention) socket(env environment) string {
	if c != hydra && c != pmi {
		return ""
	}
	return inheritedSocket(env["PMI_FD"])
}

// listLaunchers returns the fingerprints of the launchers in env, as descendants will see them: with PMI's socket or without.
func (env environment) listLaunchers(salt string) string {
	var list []string
	for _, c := range conventions {
		if c.isIn(env) {
			list = append(list, c.fingerprint(env, salt, ""), c.fingerprint(env, salt, c.socket(env)))
		}
	}
	return strings.Join(slices.Compact(list), ",")
}

func (c *convention) isListed(env environment, list, salt string) bool {
	return slices.Contains(strings.Split(list, ","), c.fingerprint(env, salt, c.socket(env)))
}

// MarkOuterLaunchers completes the environment that troupe run gives to a rank, so
// that a launcher which the rank runs can be told from one that troupe run ran under.
func MarkOuterLaunchers(environ []string) []string {
	return append(environ, envOuter+"="+parseEnvironment(environ).listLaunchers(""))
}

// innermost returns the convention of the launcher that started this process, or nil if none did.
func (env environment) innermost() *convention {
	supervised := troupeRun.isIn(env)
	candidates := slices.DeleteFunc(slices.Clone(conventions), func(c *convention) bool {
		outer := supervised && (c == troupeRun || !env.has(envOuter) || c.isListed(env, env[envOuter], ""))
		return !c.isIn(env) || outer || env.isChildOfRank(c) || c == torchrun && env.copiedForPyTorch()
	})
	candidates = env.setLast(candidates, os.Getppid())
	switch {
	case len(candidates) > 0:
		return candidates[0]
	case supervised && !env.isChildOfRank(troupeRun):
		return troupeRun
	}
	return nil
}

// copiedForPyTorch reports whether torchrun's variables only repeat those of a launcher that needs no secret.
func (env environment) copiedForPyTorch() bool {
	repeat := func(rank, size string) bool { return env["RANK"] == env[rank] && env["WORLD_SIZE"] == env[size] }
	return !env.has("TORCHELASTIC_RUN_ID") && (troupeRun.isIn(env) && repeat(envRank, envSize) || env.has("PMI_FD") && repeat("PMI_RANK", "PMI_SIZE"))
}

// isChildOfRank reports whether an ancestor has joined the job with these same variables.
// A child that is given another address is meant for a job of its own.
func (env environment) isChildOfRank(c *convention) bool {
	pid, list, _ := strings.Cut(env[envJoined], ",")
	return pid != strconv.Itoa(os.Getpid()) && c.isListed(env, list, env[envAddr])
}

// setLast keeps the conventions whose variables the fewest ancestors had. It goes up from a process for as
// long as Linux's /proc can be read.
func (env environment) setLast(candidates []*convention, pid int) []*convention {
	for range maxAncestors {
		if len(candidates) < 2 {
			break
		}
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		if err != nil {
			break
		}
		theirs := parseEnvironment(strings.Split(string(text), "\x00"))
		newer := slices.DeleteFunc(slices.Clone(candidates), func(c *convention) bool {
			return c.isIn(theirs) && c.fingerprint(theirs) == c.fingerprint(env) && (c != manual || theirs[envAddr] == env[envAddr])
		})
		if len(newer) > 0 {
			return newer
		}
		pid = parentOf(pid)
	}
	return candidates
}

// parentOf returns 0, which no process has, if it can't tell.
func parentOf(pid int) (parent int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := bytes.Cut(status, []byte("\nPPid:"))
	_, _ = fmt.Sscan(string(rest), &parent)
	return parent
}

// markJoined tells the processes that this one starts from now on that they are not its rank, until
// the result is called. It does nothing unless the launcher's variables are the process's own.
func (s seat) markJoined(env environment) (unmark func()) {
	own, prefix := parseEnvironment(os.Environ()), strconv.Itoa(os.Getpid())+","
	before := own[envJoined]
	if strings.HasPrefix(before, prefix) || s.fingerprint(own, own[envAddr]) != s.fingerprint(env, env[envAddr]) {
		return func() {}
	}
	// These fail only for a malformed name.
	_ = os.Setenv(envJoined, prefix+own.listLaunchers(own[envAddr]))
	if before != "" {
		return func() { _ = os.Setenv(envJoined, before) }
	}
	return func() { _ = os.Unsetenv(envJoined) }
}
