package sim

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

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
		"old":      replace(`speed="1Gf"`, `power="1E9"`, "1.25GBps", "1.25E9"),
	} {
		if got, err := ReadPlatform(strings.NewReader(text)); got != want {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestPlatformRefusalsNameTheCause(t *testing.T) {
	clean := readFixture(t, "flat.xml")
	for _, c := range [][3]string{
		{"/>", ` topology="FAT_TREE" topo_parameters="2;4,4;1,2;1,2"/>`, "FAT_TREE"},
		{"/>", ` sharing_policy="SHARED"/>`, "SHARED"},
		{"/>", ` bb_sharing_policy="FATPIPE"/>`, "FATPIPE"},
		{"/>", ` limiter_link="1GBps"/>`, "limiter_link"},
		{"/>", ` loopback_lat="1us"/>`, "loopback"},
		{"/>", ` core="0"/>`, "cores"},
		{"/>", ` bw="1Bps"/>`, "twice"},
		{"/>", `/><cluster/>`, "second"},
		{"/>", "/>\n<host/>", "line 5: invalid argument: <host>"},
		{"/>", ">", "XML"},
		{"/>", "/>" + strings.Repeat(" ", mostPlatformBytes), "1 MiB"},
		{"0-1023", "5-2", "5-2"},
		{"0-1023", "0-9,9", "host 9"},
		{"0-1023", "0-99999999999999999999", "range"},
		{"1.25GBps", "1,25GBps", "1,25GBps"},
		{"1.25GBps", "10GBPS", "bits"},
		{"1.25GBps", "0Bps", "above 0"},
		{"10us", "-1us", "-1us"},
		{` lat="10us"`, "", "no lat"},
		{"<cluster", "<prop", "no <cluster>"},
		{clean, "", "empty"},
	} {
		_, err := ReadPlatform(strings.NewReader(strings.Replace(clean, c[0], c[1], 1)))
		if !errors.Is(err, faults.ErrArgument) || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("want an error with %q, got %v", c[2], err)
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
	check(parseSpeed, map[string]float64{"1Gf": 1e9, "2megaflops": 2e6, "100Mf, 50Mf": 1e8})
}

func FuzzReadPlatform(f *testing.F) {
	for _, name := range []string{"flat.xml", "backbone.xml", "loopback.xml"} {
		f.Add(readFixture(f, name))
	}
	f.Fuzz(func(t *testing.T, text string) {
		platform, err := ReadPlatform(strings.NewReader(text))
		if err != nil {
			if !errors.Is(err, faults.ErrArgument) {
				t.Fatal(err)
			}
			return
		}
		got, err := Predict(t.Context(), platform, Collective{Op: "allreduce", Ranks: min(platform.Hosts, 5), Bytes: 1000})
		if err != nil || math.IsNaN(got.Seconds) || math.IsInf(got.Seconds, 0) {
			t.Fatalf("%+v gives %+v, %v", platform, got, err)
		}
	})
}
