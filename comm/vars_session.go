package comm

import "github.com/troupe/troupe/internal/core"

// Sample is one value of a performance variable.
type Sample struct {
	Labels []string // in the order of PerfVar.Labels
	Uint   uint64   // a timer's is in nanoseconds, and a percentage's is rounded down
	Float  float64  // a timer's is in seconds
}

func convertSamples(from []core.Sample) (samples []Sample) {
	for _, sample := range from {
		samples = append(samples, Sample(sample))
	}
	return samples
}

// Read returns a performance variable's values since the rank began, sorted by
// their labels. To measure a stretch of the program, use a [Session].
func (v *Vars) Read(name string) ([]Sample, error) {
	samples, err := v.core().ReadPerf(name)
	return convertSamples(samples), toolError(v.core(), "Read", err)
}

// Session holds one tool's handles on performance variables. Nothing done in
// it shows in another session, or in [Vars.Read].
type Session core.Session

// NewSession starts a session. Close it when the tool is done.
func (v *Vars) NewSession() *Session { return (*Session)(v.core().NewSession()) }

func (s *Session) core() *core.Session { return (*core.Session)(s) }

// NewHandle returns a handle on a performance variable. Unless that is continuous, it is reset and stopped.
func (s *Session) NewHandle(name string) (*Handle, error) {
	h, err := s.core().NewHandle(name)
	return (*Handle)(h), toolError(s.core().Comm(), "NewHandle", err)
}

// Start starts all the handles that are not continuous, at one instant.
func (s *Session) Start() { s.core().Do(core.StartHandle) }

// Stop stops all the handles that are not continuous, at one instant.
func (s *Session) Stop() { s.core().Do(core.StopHandle) }

// Reset resets all the handles that are not continuous, at one instant.
func (s *Session) Reset() { s.core().Do(core.ResetHandle) }

// Close frees the session and its handles, whose calls then return ErrClosed.
func (s *Session) Close() { s.core().Close() }

// Handle is a session's view of one performance variable. For a continuous
// variable, all but Read and Close return [ErrNever].
type Handle core.Handle

func (h *Handle) do(op string, act core.HandleAction) ([]Sample, error) {
	samples, err := (*core.Handle)(h).Do(act)
	return convertSamples(samples), toolError((*core.Handle)(h).Comm(), op, err)
}

// Start makes the handle follow its variable, going on from the value that it has.
func (h *Handle) Start() error {
	_, err := h.do("Start", core.StartHandle)
	return err
}

// Stop makes the handle keep the value that it has.
func (h *Handle) Stop() error {
	_, err := h.do("Stop", core.StopHandle)
	return err
}

// Reset sets the handle to zero, or a watermark to the present level.
func (h *Handle) Reset() error {
	_, err := h.do("Reset", core.ResetHandle)
	return err
}

// Read returns the handle's values, sorted by their labels.
func (h *Handle) Read() ([]Sample, error) { return h.do("Read", nil) }

// ReadReset reads and resets at one instant, so that nothing is lost between the two.
func (h *Handle) ReadReset() ([]Sample, error) { return h.do("ReadReset", core.ResetHandle) }

// Close frees the handle.
func (h *Handle) Close() { (*core.Handle)(h).Close() }
