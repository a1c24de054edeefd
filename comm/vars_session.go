package comm

import "github.com/troupe/troupe/internal/engine/core"

// PerfSample is one value of a performance variable.
type PerfSample struct {
	Labels []string // in the order of PerfVar.Labels
	Uint   uint64   // a timer's is in nanoseconds, and a percentage's is rounded down
	Float  float64  // a timer's is in seconds
}

func convertSamples(from []core.Sample) (samples []PerfSample) {
	for _, sample := range from {
		samples = append(samples, PerfSample(sample))
	}
	return samples
}

// Read returns a performance variable's values since the rank began, sorted by
// their labels. To measure a stretch of the program, use a [PerfSession].
func (v *Vars) Read(name string) ([]PerfSample, error) {
	samples, err := v.core().ReadPerf(name)
	return convertSamples(samples), toolError(v.core(), "Read", err)
}

// PerfSession holds one tool's handles on performance variables. Nothing done in
// it shows in another session, or in [Vars.Read].
type PerfSession core.Session

// NewSession starts a session. Close it when the tool is done.
func (v *Vars) NewSession() *PerfSession { return (*PerfSession)(v.core().NewSession()) }

func (s *PerfSession) core() *core.Session { return (*core.Session)(s) }

// NewHandle returns a handle on a performance variable. Unless that is continuous, it is reset and stopped.
func (s *PerfSession) NewHandle(name string) (*PerfHandle, error) {
	h, err := s.core().NewHandle(name)
	return (*PerfHandle)(h), toolError(s.core().Comm(), "NewHandle", err)
}

// Start starts all the handles that are not continuous, at one instant.
func (s *PerfSession) Start() { s.core().Do(core.StartHandle) }

// Stop stops all the handles that are not continuous, at one instant.
func (s *PerfSession) Stop() { s.core().Do(core.StopHandle) }

// Reset resets all the handles that are not continuous, at one instant.
func (s *PerfSession) Reset() { s.core().Do(core.ResetHandle) }

// Close frees the session and its handles, whose calls then return ErrClosed.
func (s *PerfSession) Close() { s.core().Close() }

// PerfHandle is a session's view of one performance variable. For a continuous
// variable, all but Read and Close return [ErrNever].
type PerfHandle core.Handle

func (h *PerfHandle) do(op string, act core.HandleAction) ([]PerfSample, error) {
	samples, err := (*core.Handle)(h).Do(act)
	return convertSamples(samples), toolError((*core.Handle)(h).Comm(), op, err)
}

// Start makes the handle follow its variable, going on from the value that it has.
func (h *PerfHandle) Start() error {
	_, err := h.do("Start", core.StartHandle)
	return err
}

// Stop makes the handle keep the value that it has.
func (h *PerfHandle) Stop() error {
	_, err := h.do("Stop", core.StopHandle)
	return err
}

// Reset sets the handle to zero, or a watermark to the present level.
func (h *PerfHandle) Reset() error {
	_, err := h.do("Reset", core.ResetHandle)
	return err
}

// Read returns the handle's values, sorted by their labels.
func (h *PerfHandle) Read() ([]PerfSample, error) { return h.do("Read", nil) }

// ReadReset reads and resets at one instant, so that nothing is lost between the two.
func (h *PerfHandle) ReadReset() ([]PerfSample, error) { return h.do("ReadReset", core.ResetHandle) }

// Close frees the handle.
func (h *PerfHandle) Close() { (*core.Handle)(h).Close() }
