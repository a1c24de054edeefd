package topology

import (
	"encoding/xml"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	mostAttributes = 64
	mostNameBytes  = 256
)

// element is a start tag. Its methods take its attributes one by one, and keep the first error for done.
// An empty value is SimGrid's way to leave an attribute out.
type element struct {
	tag        string // as it is written
	kind       string // in lower case
	line       int
	attributes []xml.Attr // not yet taken
	err        error
}

func newElement(start xml.StartElement, line int) *element {
	e := &element{tag: start.Name.Local, kind: strings.ToLower(start.Name.Local), line: line}
	if len(start.Attr) > mostAttributes {
		e.fail("has more than %d attributes", mostAttributes)
		return e
	}
	e.attributes = start.Attr[:0]
	for _, a := range start.Attr {
		a.Name.Local, a.Value = strings.ToLower(a.Name.Local), strings.TrimSpace(a.Value)
		if e.index(a.Name.Local) >= 0 {
			e.fail("has %.40s twice", a.Name.Local)
		}
		e.attributes = append(e.attributes, a)
	}
	return e
}

func atLine(line int, err error) error { return fmt.Errorf("line %d: %w", line, err) }

// fail keeps an error that goes on from the tag's name.
func (e *element) fail(format string, args ...any) {
	if e.err == nil {
		e.err = atLine(e.line, badArgument("<%.40s> %s", e.tag, fmt.Sprintf(format, args...)))
	}
}

// check keeps an error in an attribute's value, if there is one.
func (e *element) check(name string, err error) {
	if e.err == nil && err != nil {
		e.err = atLine(e.line, fmt.Errorf("%.40s of <%s>: %w", name, e.tag, err))
	}
}

// done refuses any attribute that nobody has taken, and returns the first error.
func (e *element) done() error {
	for _, a := range e.attributes {
		if a.Value != "" {
			e.check(a.Name.Local, badArgument("this attribute isn't modelled"))
		}
	}
	return e.err
}

func (e *element) index(name string) int {
	return slices.IndexFunc(e.attributes, func(a xml.Attr) bool { return a.Name.Local == name })
}

func (e *element) has(name string) bool {
	i := e.index(name)
	return i >= 0 && e.attributes[i].Value != ""
}

func (e *element) require(names ...string) {
	for _, name := range names {
		if !e.has(name) {
			e.fail("has no %s", name)
		}
	}
}

func (e *element) text(name string) string {
	i := e.index(name)
	if i < 0 {
		return ""
	}
	value := e.attributes[i].Value
	e.attributes = slices.Delete(e.attributes, i, i+1)
	return value
}

// name is text for an attribute that names something.
func (e *element) name(name string) string {
	value := e.text(name)
	if len(value) > mostNameBytes {
		e.check(name, badArgument("a name can't be longer than %d bytes", mostNameBytes))
		return ""
	}
	return value
}

// choice returns one of some words, in the case given here. The first is the default.
func (e *element) choice(name string, words ...string) string {
	value := e.text(name)
	i := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, value) })
	if i < 0 && value != "" {
		e.check(name, badArgument("%.40q isn't modelled, only %s", value, strings.Join(words, ", ")))
	}
	return words[max(i, 0)]
}

// policy reads a sharing policy, of which the first is the default.
func (e *element) policy(name string, words ...string) policy {
	switch e.choice(name, words...) {
	case "SHARED":
		return shared
	case "FATPIPE":
		return fatPipe
	}
	return splitDuplex
}

// quantity returns 0 for an attribute that is left out.
func (e *element) quantity(name string, parse func(string) (float64, error), least, most float64, unit string) float64 {
	text := e.text(name)
	if text == "" {
		return 0
	}
	value, err := parse(text)
	if err == nil && value != 0 && (value < least || value > most) {
		err = badArgument("%g %s is not from %g to %g", value, unit, least, most)
	}
	e.check(name, err)
	return value
}

func (e *element) optionalBandwidth(name string) float64 {
	return e.quantity(name, ParseBandwidth, LeastBandwidth, MostBandwidth, "bytes a second")
}

func (e *element) bandwidth(name string) float64 {
	e.require(name)
	value := e.optionalBandwidth(name)
	if value == 0 {
		e.check(name, badArgument("a link needs a bandwidth above 0"))
	}
	return value
}

func (e *element) latency(name string) float64 {
	return e.quantity(name, ParseLatency, 0, MostLatency, "seconds")
}

func (e *element) cores() int {
	text := e.text("core")
	cores, err := strconv.Atoi(text)
	if err == nil && cores >= 1 && cores <= MostHosts {
		return cores
	}
	if text != "" {
		e.check("core", badArgument("%.40q is not a number of cores", text))
	}
	return 1
}

// speed reads a list of speeds, and returns that of the power state in which the host starts.
func (e *element) speed() float64 {
	name := "speed"
	if !e.has(name) {
		name = "power" // before version 4 of the format
	}
	speeds, state := strings.SplitN(e.text(name), ",", 1024), e.text("pstate")
	index, err := strconv.ParseFloat(state, 64) // SimGrid's own default is 0.0
	if state != "" && (err != nil || index != math.Trunc(index) || index < 0 || index >= float64(len(speeds))) {
		e.check("pstate", badArgument("%.40q is not from 0 to %d, for the speeds given", state, len(speeds)-1))
		return 0
	}
	if len(speeds) == 1 && speeds[0] == "" {
		return 0
	}
	speed, err := ParseSpeed(speeds[int(index)])
	e.check(name, err)
	return speed
}

func (e *element) position() *[3]float64 {
	text := e.text("coordinates")
	if text == "" {
		return nil
	}
	var position []float64
	for field := range strings.FieldsSeq(text) {
		value, err := strconv.ParseFloat(field, 64)
		if err != nil || !(math.Abs(value) <= MostLatency) || len(position) == 3 {
			position = nil
			break
		}
		position = append(position, value)
	}
	if len(position) != 3 {
		e.check("coordinates", badArgument("%.40q is not two coordinates and a height, as in 25.5 9.4 1.4", text))
		return nil
	}
	return (*[3]float64)(position)
}
