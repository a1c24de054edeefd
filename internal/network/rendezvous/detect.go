package rendezvous

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/netmod"
)

// seat is this process's place in a job, as its environment gives it.
type seat struct {
	*convention     // nil if no launcher started this process
	index, size int // with pmiPort, they are PMI_ID and 0 until the launcher has told
	secret      []byte

	pmiFD, pmiPort string
	hydra          bool

	addr       string   // of the rendezvous, unless there is PMI
	addrName   string   // the variable that gave it
	ports      []string // if set, the rendezvous has one of these, and strangers may have the others
	scope      string   // tells this job's rendezvous from others that have the same secret
	supervised bool     // `troupe run` hosts the rendezvous, not rank 0
}

func (s seat) hasPMI() bool { return s.pmiFD != "" || s.pmiPort != "" }

// environment holds the variables that aren't blank, without the white space
// that a secret or an address picks up when it comes from a file.
type environment map[string]string

func parseEnvironment(environ []string) environment {
	env := environment{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = strings.TrimSpace(value)
	}
	return env
}

func (env environment) has(name string) bool { return env[name] != "" }

// detect asks the innermost launcher. ports are those that the process may listen on.
func detect(env environment, ports netmod.Ports) (seat, error) {
	c := env.innermost()
	if c == nil {
		isChild := slices.ContainsFunc(conventions, func(c *convention) bool { return c.isIn(env) })
		if env.has(envSize) && env[envSize] != "1" && !isChild {
			return seat{}, fmt.Errorf("%w: %s is %s, but %s is not set", faults.ErrArgument, envSize, env[envSize], envRank)
		}
		return seat{size: 1}, nil
	}
	s := seat{convention: c, addr: env[envAddr], addrName: envAddr, secret: []byte(env[envSecret]), hydra: env.underHydra()}
	var err error
	if c == pmiOverPort {
		s.pmiPort = env["PMI_PORT"]
		s.index, err = env.number(c.rank, 0, math.MaxInt32)
		return s, err
	}
	if s.index, s.size, err = c.place(env); err != nil || s.size == 1 {
		return s, err
	}
	switch {
	case c == troupeRun:
		s.addr, s.addrName, s.secret, s.supervised = env[envLauncherAddr], envLauncherAddr, []byte(env[envLauncherSecret]), true
	case c == hydra || c == pmi:
		s.pmiFD = env["PMI_FD"]
	case c == torchrun && s.addr == "":
		err = s.meetBesideTorchrun(env, ports)
	}
	if err == nil && s.pmiFD == "" && s.addr == "" {
		err = fmt.Errorf("%w: %s says that this is rank %d of %d, but not how to find the others: set %s to HOST:PORT on rank 0's host, and %s%s",
			faults.ErrArgument, c.launcher, s.index, s.size, envAddr, envSecret, c.hint)
	}
	return s, err
}

// place reads the rank and the size.
func (c *convention) place(env environment) (index, size int, err error) {
	names := append(slices.Clip(c.sizes), envSize)
	at := slices.IndexFunc(names, env.has)
	if at < 0 {
		return 0, 0, fmt.Errorf("%w: %s is set, so %s must give the number of processes", faults.ErrArgument, c.rank, strings.Join(names, " or "))
	}
	if size, err = env.number(names[at], 1, MaxSize); err != nil {
		return 0, 0, err
	}
	if index, err = env.number(c.rank, 0, size-1); err != nil {
		return 0, 0, fmt.Errorf("%w, since %s is %d", err, names[at], size)
	}
	return index, size, nil
}

func (env environment) number(name string, least, most int) (int, error) {
	n, err := strconv.Atoi(env[name])
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%w: %s is %q, but must be a number from %d to %d", faults.ErrArgument, name, env[name], least, most)
	}
	return n, nil
}
