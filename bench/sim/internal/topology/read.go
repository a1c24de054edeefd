package topology

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"

	"golang.org/x/net/html/charset"
)

const (
	mostFileBytes = 64 << 20
	mostNesting   = 64
)

// reader builds a topology from a file.
type reader struct {
	*Topology
	decoder *xml.Decoder
	nesting int
	names   directory
	cables  map[string]*cable
	edges   int
	// later has the steps that look up names, which wait until the whole file has declared them.
	later  []func() error
	graphs []*zone // those with shortest routing
}

// Read reads a SimGrid platform file. It refuses by name whatever would change the model and isn't in it.
func Read(input io.Reader) (*Topology, error) {
	file, err := io.ReadAll(io.LimitReader(input, mostFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("reading the platform: %w", err)
	}
	if len(file) > mostFileBytes {
		return nil, badArgument("the platform file is longer than %d MiB", mostFileBytes>>20)
	}
	text, err := charset.NewReader(bytes.NewReader(file), "text/xml")
	if err != nil {
		return nil, badArgument("the platform file is empty")
	}
	r := reader{
		Topology: &Topology{loopback: link{Link: Link{Bandwidth: 10e9}, fatPipe: true}},
		decoder:  xml.NewDecoder(text),
		names:    directory{map[string]*member{}, map[affixes][]span{}},
		cables:   map[string]*cable{},
	}
	r.decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	if err := r.readMembers(newZone(full{})); err != nil {
		return nil, err
	}
	if err := r.finish(); err != nil {
		return nil, err
	}
	return r.Topology, nil
}

func (r *reader) finish() error {
	if r.hosts == 0 {
		return badArgument("the platform file has no <cluster>, <host>, <cabinet> or <peer>")
	}
	if err := r.names.sort(); err != nil {
		return err
	}
	for _, step := range r.later {
		if err := step(); err != nil {
			return err
		}
	}
	for _, z := range r.graphs {
		z.routing.(*shortest).prepare(z)
	}
	return nil
}

// children calls read for each element up to the end of the current one, or of the file. read must take its element's end too.
func (r *reader) children(read func(*element) error) error {
	r.nesting++
	defer func() { r.nesting-- }()
	for {
		line, _ := r.decoder.InputPos()
		token, err := r.decoder.Token()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return badArgument("the platform file isn't XML: %.200v", err)
		}
		switch token := token.(type) {
		case xml.EndElement:
			return nil
		case xml.StartElement:
			if r.nesting > mostNesting {
				return atLine(line, badArgument("elements are nested more than %d deep", mostNesting))
			}
			if err := read(newElement(token, line)); err != nil {
				return err
			}
		}
	}
}

// end finishes an element that holds nothing that bears on the network.
func (r *reader) end(e *element) error {
	if err := e.done(); err != nil {
		return err
	}
	return r.children(r.skip)
}

// skip passes over properties and disks, and refuses all else.
func (r *reader) skip(e *element) error {
	switch e.kind {
	case "prop", "disk", "storage", "storage_type", "model_prop", "mount":
		return r.children(r.skip)
	case "trace", "trace_connect":
		e.fail("isn't modelled: speeds, bandwidths and states can't change over time")
	case "host", "router", "link", "link_ctn", "cluster", "cabinet", "peer", "zone", "route", "zoneroute", "backbone", "host_link":
		e.fail("doesn't belong here")
	default:
		e.fail("isn't modelled")
	}
	return e.err
}

func (r *reader) readMembers(z *zone) error {
	return r.children(func(e *element) error {
		switch e.kind {
		case "platform":
			return r.readMembers(z)
		case "config":
			return r.children(r.readSetting)
		case "zone", "as":
			return r.readZone(e, z)
		case "route", "zoneroute", "asroute":
			return r.readRoute(e, z, false)
		case "bypassroute", "bypasszoneroute", "bypassasroute":
			return r.readRoute(e, z, true)
		case "host":
			r.readHost(e, z)
		case "router":
			r.readRouter(e, z)
		case "peer":
			r.readPeer(e, z)
		case "cluster":
			r.readCluster(e, z)
		case "cabinet":
			r.readCabinet(e, z)
		case "link":
			r.readLink(e, e.policy("sharing_policy", "SHARED", "SPLITDUPLEX", "FULLDUPLEX", "FATPIPE"))
		case "backbone":
			r.readBackbone(e, z)
		case "host_link":
			r.readHostLink(e, z)
		default:
			return r.skip(e)
		}
		return r.end(e)
	})
}

func (r *reader) readZone(e *element, outer *zone) error {
	z := newZone(full{})
	switch routing := e.choice("routing", "Full", "Floyd", "Dijkstra", "DijkstraCache", "Cluster", "Vivaldi", "None"); routing {
	case "Floyd", "Dijkstra", "DijkstraCache":
		z.routing, r.graphs = &shortest{floyd: routing == "Floyd"}, append(r.graphs, z)
	case "Cluster":
		z.routing = new(star)
	case "Vivaldi":
		v := &vivaldi{gateways: map[*member]point{}}
		z.routing, r.later = v, append(r.later, func() error { return r.findGateways(z, v) })
	case "None":
		z.routing = none{}
	}
	r.declare(e, outer, &member{name: e.name("id"), inner: z})
	if err := e.done(); err != nil {
		return err
	}
	return r.readMembers(z)
}

// findGateways never fails, since a gateway that is missing matters only to the routes that need it.
func (r *reader) findGateways(z *zone, v *vivaldi) error {
	for _, m := range z.members {
		if gateway := r.names.named[vivaldiGateway(m)]; m.inner != nil && gateway != nil && gateway.inner == nil && m.inner.holds(point{member: gateway}) {
			v.gateways[m] = point{member: gateway}
		}
	}
	return nil
}
