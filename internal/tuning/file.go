package tuning

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/troupe/troupe/faults"
)

const (
	formatName   = "troupe-tuning"
	version      = 1
	maxFileBytes = 1 << 20
)

// header is the part that every version keeps.
type header struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
}

type file struct {
	header
	Note  string `json:"note,omitempty"`
	Ranks int    `json:"ranks"`
	Hosts int    `json:"hosts"`
	Rules []Rule `json:"rules"`
}

// Load reads a tuning file of up to 1 MiB. Every error wraps ErrArgument.
func Load(path string) (*Table, error) {
	t, err := load(path)
	switch {
	case err == nil:
		return t, nil
	case !errors.Is(err, faults.ErrArgument):
		err = fmt.Errorf("%w: %w", faults.ErrArgument, err)
	}
	return nil, fmt.Errorf("tuning file %s: %w", path, err)
}

func load(path string) (*Table, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return read(f)
}

func read(r io.Reader) (*Table, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, errors.New("it is larger than the limit of 1 MiB")
	}
	var f file
	switch err := json.Unmarshal(text, &f.header); {
	case err != nil:
		return nil, damaged(text, err)
	case f.Format != formatName:
		return nil, fmt.Errorf("its format is %q, not %q as troupe tune writes", f.Format, formatName)
	case f.Version != version:
		return nil, fmt.Errorf("it has version %d, and this Troupe reads version %d", f.Version, version)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&f); err != nil {
		return nil, damaged(text, err)
	}
	return New(f.Ranks, f.Hosts, f.Note, f.Rules)
}

func damaged(text []byte, err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it is damaged at line %d: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	}
	return fmt.Errorf("it is damaged: %w", err)
}

// Write writes the file that Load reads.
func (t *Table) Write(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(file{header{formatName, version}, t.note, t.ranks, t.hosts, t.Rules()})
}
