package loader

import (
	"fmt"
	"io"
	"strings"
)

// explain answers a person who has run the plugin by hand, and returns the exit status.
func (d Description) explain(args []string, stdout, stderr io.Writer) int {
	switch strings.TrimLeft(strings.Join(args, " "), "-") {
	case "v", "version":
		fmt.Fprintf(stdout, "%s%s version %s, plugin protocol %d\n", d.Kind.prefix(), d.Name, d.Version, protocolVersion)
		return 0
	case "h", "help":
		d.writeUsage(stdout)
		return 0
	}
	d.writeUsage(stderr)
	return 2
}

func (d Description) writeUsage(w io.Writer) {
	variable := "TROUPE_NETMOD"
	if d.Kind == Publisher {
		variable = "TROUPE_PUBLISHERS"
	}
	fmt.Fprintf(w, "This is the %s plugin %q for Troupe, which starts it when a program needs it.\n"+
		"To use it, set %s to its name or path.\n", d.Kind, d.Name, variable)
	if len(d.Settings) > 0 {
		fmt.Fprintln(w, "\nSettings:")
	}
	for _, s := range d.Settings {
		fmt.Fprintf(w, "  %s.%s.%s=%s\n        %s\n", d.Kind, d.Name, s.Name, s.Default, s.Description)
	}
}
