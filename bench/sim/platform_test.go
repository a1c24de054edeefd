package sim

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/troupe/troupe/bench/sim/internal/topology"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
)

func readFixture(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func loadPlatform(t testing.TB, name string) Platform {
	t.Helper()
	platform, err := ReadPlatform(strings.NewReader(readFixture(t, name)))
	if err != nil {
		t.Fatal(err)
	}
	return platform
}

func TestPlatformAsPeopleWriteIt(t *testing.T) {
	clean, want := readFixture(t, "backbone.xml"), loadPlatform(t, "backbone.xml")
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + replace("'1.0'", "'1.0' encoding='UTF-16'"))) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"Windows":  "\ufeff" + replace("\n", "\r\n"),
		"UTF-16":   string(wide),
		"Latin-1":  replace("'1.0'", "'1.0' encoding='ISO-8859-1'", "10us", "10\xb5s"),
		"zone":     replace("<cluster", "<!-- <host/> --><zone id='w' routing='Full'><cluster", "/>", "><prop id='a' value='b'/></cluster></zone>"),
		"spaces":   replace("0-1023", " 1000 - 1022, 2000,0-999 ", "1.25GBps", " 10 Gbps "),
		"defaults": replace("/>", ` topology="flat" core="1" sharing_policy="SPLITDUPLEX" limiter_link="" router_id="r"/>`),
		"config":   replace("<cluster", `<config><prop id="tracing/filename" value="x"/><prop id="network/crosstraffic" value="0"/></config><cluster`),
		"old":      replace(`speed="1Gf"`, `power="1E9"`, "1.25GBps", "1.25E9"),
	} {
		if got, err := ReadPlatform(strings.NewReader(text)); got != want {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestPlatformRefusalsNameTheCause(t *testing.T) {
	for file, cases := range map[string][][3]string{
		"flat.xml": {
			{"/>", ` topology="HYPERCUBE"/>`, "HYPERCUBE"},
			{"/>", ` topology="TORUS"/>`, "no topo_parameters"},
			{"/>", ` topo_parameters="4,4"/>`, "topo_parameters"},
			{"/>", ` loopback_lat="1us"/>`, "loopback"},
			{"/>", ` sharing_policy="FATPIPE"/>`, "FATPIPE"},
			{"/>", ` core="0"/>`, "cores"},
			{"/>", ` bw="1Bps"/>`, "twice"},
			{"/>", ` state_file="failures.txt"/>`, "state_file"},
			{"/>", "/>\n<host/>", "line 5: invalid argument: <host> has no id"},
			{"/>", `/><host id="n12"/>`, "like a host of a cluster"},
			{"/>", `/><cluster prefix="n" radical="1023-2000" bw="1" lat="0"/>`, `"n1023"`},
			{"/>", `/><cluster prefix="m" radical="0-1073741823" bw="1" lat="0"/>`, "hosts"},
			{"/>", `/><trace id="t" periodicity="1"/>`, "<trace> isn't modelled"},
			{"/>", `/><include file="more.xml"/>`, "<include>"},
			{"/>", `/><peer id="p"/>`, "Vivaldi"},
			{"/>", `/><cabinet/>`, `"Cluster"`},
			{"/>", `><host id="h"/></cluster>`, "doesn't belong"},
			{"/>", ">", "XML"},
			{"/>", "/>" + strings.Repeat("<zone>", 1000), "nested"},
			{"<cluster", `<config><prop id="smpi/bw-factor" value="65472:0.94"/></config><cluster`, "smpi/bw-factor"},
			{"<cluster", `<config><prop id="network/model" value="ns-3"/></config><cluster`, "ns-3"},
			{"0-1023", "5-2", "5-2"},
			{"0-1023", "0-9,9", "host 9"},
			{"0-1023", "0-99999999999999999999", "range"},
			{"1.25GBps", "1,25GBps", "1,25GBps"},
			{"1.25GBps", "10GBPS", "bits"},
			{"1.25GBps", "0Bps", "above 0"},
			{"10us", "-1us", "-1us"},
			{` lat="10us"`, "", "no lat"},
			{"<cluster", "<prop", "no <cluster>"},
			{readFixture(t, "flat.xml"), "", "empty"},
		},
		"torus.xml":     {{"4,3", "4,4", "16 hosts, but the radical has 12"}, {"4,3", "4x3", "4x3"}, {"/>", ` bb_bw="1GBps"/>`, "no backbone"}},
		"fat-tree.xml":  {{"3;", "2;", "fat tree"}, {"1,2,1;", "999999,999999,999999;", "more hosts or links"}},
		"dragonfly.xml": {{"2,3;2,1;2,2", "4,3;1,1;2,2", "4 groups"}, {"2,2;2", "2,2", "dragonfly"}},
		"peers.xml":     {{"3 4 0.5", "3 4", "height"}, {`id="b"`, `id="b" lat="1ms"`, "height"}, {`id="b"`, `id="a"`, "second"}},
		"campus.xml": {
			{`"Dijkstra"`, `"Wifi"`, "Wifi"},
			{`"Dijkstra"`, `"None"`, "lists routes"},
			{`"400MBps"`, `"54Mbps,36Mbps" sharing_policy="WIFI"`, "WIFI"},
			{`"400MBps"`, `"400MBps" bandwidth_file="day.profile"`, "bandwidth_file"},
			{`"1Mf"`, `"1Mf" speed_file="day.profile"`, "speed_file"},
			{`pstate="1"`, `pstate="2"`, "pstate"},
			{`<link id="usb"`, `<link id="radio"`, `second link named "radio"`},
			{`<link_ctn id="usb"/>`, `<link_ctn id="ubs"/>`, `no link is named "ubs"`},
			{`<link_ctn id="usb"/>`, "", "no <link_ctn>"},
			{` direction="UP"`, "", "needs a direction"},
			{`src="printer"`, `src="scanner"`, `named "scanner"`},
			{`src="printer"`, `src="head"`, "members of the zone"},
			{`src="printer" dst="office-east"`, `src="office-west" dst="desk"`, "already"},
			{`gw_dst="office-west"`, `gw_dst="hall-exit"`, `"office" holds no host or router named "hall-exit"`},
			{` gw_dst="office-west"`, "", "gw_dst"},
			{`<host_link id="head"`, `<host_link id="desk"`, "no <host> of its zone"},
		},
	} {
		for _, c := range cases {
			_, err := ReadPlatform(strings.NewReader(strings.Replace(readFixture(t, file), c[0], c[1], 1)))
			if !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), c[2]) {
				t.Errorf("%s: want an error with %q, got %v", file, c[2], err)
			}
		}
	}
	if _, err := ReadPlatform(rand.NewChaCha8([32]byte{})); err == nil || !strings.Contains(err.Error(), "64 MiB") {
		t.Errorf("an endless file gives %v", err)
	}
}

func readEdited(t *testing.T, file string, pairs ...string) Platform {
	t.Helper()
	platform, err := ReadPlatform(strings.NewReader(strings.NewReplacer(pairs...).Replace(readFixture(t, file))))
	if err != nil {
		t.Fatal(err)
	}
	return platform
}

func TestUnequalHosts(t *testing.T) {
	campus := loadPlatform(t, "campus.xml")
	hosts := []int{0, 0, 1, 1, 2, 2, 3, 4, 5, 6, 6, 7, 8, 9, 10, 11}
	if got := campus.place(campus.MaxRanks()); campus.Hosts != 12 || campus.Cores != 0 || campus.Speed != 0 || !slices.Equal(got, hosts) {
		t.Errorf("%+v places its ranks on %v", campus, got)
	}
	compute := func(ctx context.Context, _ *comm.Comm) error { return ComputeFlops(ctx, 8e9) }
	ranks := run(t, campus, Job{Ranks: 10}, compute).Ranks
	if got := [3]time.Duration{ranks[5].Time, ranks[6].Time, ranks[9].Time}; got != [3]time.Duration{time.Second, 8 * time.Second, 4 * time.Second} {
		t.Errorf("cores of 8, 1 and 2 Gflop/s take %v", got)
	}
}

func TestFieldsApplyToAPlatformFromAFile(t *testing.T) {
	campus := loadPlatform(t, "campus.xml")
	campus.Hosts = 4
	if got := campus.MaxRanks(); got != 7 {
		t.Errorf("the first 4 hosts have %d cores", got)
	}
	campus.Cores, campus.Speed, campus.Loopback = 5, 1e6, Link{Bandwidth: 1e6}
	call := Collective{Op: "bcast", Ranks: 2, Bytes: 1000 - envelopeBytes}
	if got := predict(t, campus, call).Seconds; math.Abs(got-1e-3) > 1e-12 || campus.MaxRanks() != 20 || campus.speedOf(19) != 1e6 {
		t.Errorf("%+v takes %v s", campus, got)
	}
	wider, faster := campus, campus
	wider.Hosts, faster.Link.Bandwidth = 13, 1e12
	for want, platform := range map[string]Platform{"12 hosts": wider, "can't replace": faster} {
		if _, err := Predict(t.Context(), platform, call); !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}

func TestLatencyOfRoutes(t *testing.T) {
	const sites = `<zone routing="Vivaldi">
		<zone id="a" routing="Full"><host id="router_a" coordinates="0 0 1"/></zone>
		<cluster id="b" prefix="b" radical="0-1" bw="1GBps" lat="1ms" router_id="b-exit"/>
		<peer id="p" coordinates="3 4 2" bw_in="1GBps" bw_out="1GBps"/></zone>`
	vivaldi := readEdited(t, "flat.xml", readFixture(t, "flat.xml"), sites)
	slowLoopback := readEdited(t, "ties-floyd.xml", "<zone", `<config><prop id="network/loopback-lat" value="3ms"/></config><zone`)
	for _, c := range []struct {
		platform Platform
		from, to int
		seconds  float64
	}{{vivaldi, 0, 3, 8e-3}, {vivaldi, 3, 3, 4e-3}, {vivaldi, 1, 2, 2e-3}, {slowLoopback, 2, 2, 3e-3}} {
		if route, err := c.platform.newRouter(4).Route(c.from, c.to); err != nil || math.Abs(route.Latency-c.seconds) > 1e-12 {
			t.Errorf("from host %d to host %d: got %+v, %v; want %v s", c.from, c.to, route, err, c.seconds)
		}
	}
	if _, err := vivaldi.newRouter(4).Route(0, 1); err == nil || !strings.Contains(err.Error(), `"router_b"`) {
		t.Errorf("a zone with no gateway gives %v", err)
	}
}

func TestAMissingRouteFailsOnlyItsUsers(t *testing.T) {
	cut := readEdited(t, "campus.xml", `src="office" dst="hall"`, `src="office" dst="hall" symmetrical="NO"`)
	call := Collective{Op: "alltoall", Algorithm: "pairwise", Ranks: 12, Bytes: 8}
	predict(t, cut, call)
	run(t, cut, Job{Ranks: call.Ranks}, collectiveBody(call))
	call.Ranks++
	_, predicted := Predict(t.Context(), cut, call)
	_, ran := Run(t.Context(), cut, Job{Ranks: call.Ranks}, collectiveBody(call))
	for _, err := range []error{predicted, ran} {
		if !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), `no route from host "head" to host "desk"`) {
			t.Errorf("got %v", err)
		}
	}
	for want, platform := range map[string]Platform{
		"no loopback": readEdited(t, "torus.xml", `limiter_link="2.5GBps"`, `core="2"`),
		"4096 links":  readEdited(t, "torus.xml", "0-11", "0-999999999", "4,3", "1000000000"),
	} {
		if _, err := platform.newRouter(1).Route(0, platform.Hosts/100); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}

func TestUnits(t *testing.T) {
	check := func(parse func(string) (float64, error), cases map[string]float64) {
		for text, want := range cases {
			if got, err := parse(text); err != nil || math.Abs(got-want) > 1e-12*want {
				t.Errorf("%q is %v, %v; want %v", text, got, err, want)
			}
		}
	}
	check(ParseBandwidth, map[string]float64{
		"8bps": 1, "3kBps": 3e3, "1KiBps": 1024, "8Mibps": 1 << 20, "1e1Gbps": 1.25e9, "1EBps": 1e18, "2TiBps": 2 << 40, "10 Gbit/s": 1.25e9,
	})
	check(ParseLatency, map[string]float64{"0": 0, "5E-5s": 5e-5, ".5ms": 5e-4, "3ns": 3e-9, "7ps": 7e-12, "2m": 120, "1w": 604800})
	check(topology.ParseSpeed, map[string]float64{"1Gf": 1e9, "2megaflops": 2e6})
}

func FuzzReadPlatform(f *testing.F) {
	for _, name := range []string{"loopback", "torus", "fat-tree", "dragonfly", "peers", "ties-floyd", "campus"} {
		f.Add(readFixture(f, name+".xml"))
	}
	f.Fuzz(func(t *testing.T, text string) {
		var got Prediction
		platform, err := ReadPlatform(strings.NewReader(text))
		if err == nil {
			call := Collective{Op: "alltoall", Algorithm: "linear", Ranks: min(platform.MaxRanks(), 16), Bytes: 1000}
			got, err = Predict(t.Context(), platform, call)
		}
		if err != nil && !errors.Is(err, faults.ErrArgument) || math.IsNaN(got.Seconds) || math.IsInf(got.Seconds, 0) {
			t.Fatalf("%+v gives %+v, %v", platform, got, err)
		}
	})
}
