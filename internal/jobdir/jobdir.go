// Package jobdir is the directory that troupe run makes for a job, among the temporary
// files, and that only its user can enter. It is how troupe status finds the job, and
// how the job's timeline comes together. The launcher takes no part in either meanwhile,
// so both work whatever state it is in, and nothing is sent until somebody asks.
//
//	job.json                         the launcher's process and command
//	joining.INDEX                    a process is waiting for the others in Join
//	s.WORLD.FIRST.RANKS.PID          a socket, at which a process describes its ranks of a world
//	trace/NAME.SEGMENT               the calls of those ranks, with --trace
package jobdir

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	prefix   = "troupe-job-"
	jobFile  = "job.json"
	envDir   = "TROUPE_LAUNCHER_DIR"
	envTrace = "TROUPE_LAUNCHER_TRACE" // how many calls each process keeps
)

// Job is a job as its launcher describes it.
type Job struct {
	PID       int       `json:"pid"` // of the launcher
	Command   []string  `json:"command"`
	Processes int       `json:"processes"`
	Started   time.Time `json:"started"`
	Dir       string    `json:"-"`

	traceLimit int
}

// Create makes the directory of a job that this process is about to start.
func Create(command []string, processes int, traced bool) (*Job, error) {
	temp, err := filepath.Abs(os.TempDir()) // a rank may change its directory
	if err != nil {
		return nil, err
	}
	j := &Job{PID: os.Getpid(), Command: command, Processes: processes, Started: time.Now()}
	j.Dir, err = os.MkdirTemp(temp, prefix)
	if err != nil {
		return nil, err
	}
	text, _ := json.Marshal(j) // it holds only text, integers and the present time
	err = os.WriteFile(filepath.Join(j.Dir, jobFile), text, 0o600)
	if err == nil && traced {
		j.traceLimit = traceLimit(processes)
		err = os.Mkdir(filepath.Join(j.Dir, traceFolder), 0o700)
	}
	if err != nil {
		return nil, errors.Join(err, j.Remove())
	}
	return j, nil
}

// Environ returns the variables that lead the job's processes here. For a nil job they lead nowhere, not even to an outer one.
func (j *Job) Environ() []string {
	if j == nil {
		return []string{envDir + "=", envTrace + "="}
	}
	return []string{envDir + "=" + j.Dir, envTrace + "=" + strconv.Itoa(j.traceLimit)}
}

// Remove removes the directory.
func (j *Job) Remove() error { return os.RemoveAll(j.Dir) }

// List returns this user's jobs, oldest first. It includes any whose launchers could not clear up.
func List() ([]*Job, error) {
	entries, err := os.ReadDir(os.TempDir())
	if err != nil {
		return nil, err
	}
	var jobs []*Job
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) || !entry.IsDir() {
			continue
		}
		info, err := entry.Info()
		if err != nil || !isOwn(info) {
			continue
		}
		j := &Job{Dir: filepath.Join(os.TempDir(), entry.Name())}
		text, err := os.ReadFile(filepath.Join(j.Dir, jobFile))
		if err == nil && json.Unmarshal(text, j) == nil { // otherwise it is only being made, or removed
			jobs = append(jobs, j)
		}
	}
	slices.SortFunc(jobs, func(a, b *Job) int { return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.PID, b.PID)) })
	return jobs, nil
}

// Place is the directory as one of the job's processes sees it.
type Place struct {
	dir        string
	index      string // the process's, as the launcher has numbered it
	traceLimit int
}

// Find returns the place that an environment leads to, or nil outside troupe run.
func Find(environ []string) *Place {
	var p Place
	for _, entry := range environ {
		switch name, value, _ := strings.Cut(entry, "="); name {
		case envDir:
			p.dir = value
		case envTrace:
			p.traceLimit, _ = strconv.Atoi(value) // anything else asks for no trace
		case "TROUPE_RANK":
			p.index = value
		}
	}
	if p.dir == "" {
		return nil
	}
	return &p
}
