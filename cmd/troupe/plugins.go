package main

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/vars"
	"github.com/troupe/troupe/plugins"
)

func newPluginsCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:   "plugins",
		Short: "List the netmod and publisher plugins, with their settings",
		Long: `List the plugins that can be loaded by name: the files troupe-netmod-NAME and
troupe-ftb-NAME in TROUPE_PLUGIN_PATH, beside this program and in PATH.

Each is started and asked to describe itself. The exit status is 1 if any can't
be loaded.`,
		Example: `  troupe plugins
  TROUPE_PLUGIN_PATH=./bin troupe plugins --format json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			write := map[string]func(io.Writer, []plugins.Info) error{
				"table": writePluginTables, "json": writePluginLines,
			}[strings.ToLower(strings.TrimSpace(format))]
			if write == nil {
				return fmt.Errorf("%w: --format is %q, not table or json", faults.ErrArgument, format)
			}
			settings, err := vars.Load(os.Environ(), nil)
			if err != nil {
				return err
			}
			pins := map[string]string{}
			for name, sum := range settings.PluginSHA256 {
				pins[name] = hex.EncodeToString(sum[:])
			}
			found := plugins.List(cmd.Context(), plugins.Options{Path: settings.PluginPath, SHA256: pins})
			if len(found) == 0 {
				cmd.PrintErrln("troupe: no troupe-netmod-* or troupe-ftb-* in TROUPE_PLUGIN_PATH, beside this program or in PATH")
				return nil
			}
			if err := write(cmd.OutOrStdout(), found); err != nil {
				return err
			}
			for _, plugin := range found {
				if plugin.Err != nil {
					cmd.PrintErrln("troupe:", plugin.Err)
					err = exitStatus(1)
				}
			}
			return err
		},
	}
	cmd.Flags().StringVar(&format, "format", "table", "print as `FORMAT`: table, or json with one plugin a line")
	return cmd
}

func pluginVariable(plugin plugins.Info, setting plugins.Setting) string {
	return plugin.Kind + "." + plugin.Name + "." + setting.Name
}

func writePluginTables(out io.Writer, found []plugins.Info) error {
	rows := [][]string{{"KIND", "NAME", "VERSION", "PATH"}}
	settings := [][]string{{}, {"SETTING", "DEFAULT", "DESCRIPTION"}}
	for _, plugin := range found {
		if plugin.Err != nil {
			plugin.Version = "(unusable)"
		}
		rows = append(rows, []string{plugin.Kind, plugin.Name, plugin.Version, plugin.Path})
		for _, setting := range plugin.Settings {
			settings = append(settings, []string{pluginVariable(plugin, setting), setting.Default, setting.Description})
		}
	}
	if len(settings) > 2 {
		rows = append(rows, settings...)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			if row[i] = cmp.Or(cell, "-"); strings.ContainsFunc(cell, unicode.IsControl) {
				row[i] = strconv.Quote(cell)
			}
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

type pluginLine struct {
	Kind     string              `json:"kind"`
	Name     string              `json:"name"`
	Version  string              `json:"version"`
	Path     string              `json:"path"`
	Settings []pluginLineSetting `json:"settings"`
	Error    string              `json:"error,omitempty"`
}

type pluginLineSetting struct {
	Name        string `json:"name"`
	Variable    string `json:"variable"`
	Default     string `json:"default"`
	Description string `json:"description"`
}

func writePluginLines(out io.Writer, found []plugins.Info) error {
	for _, plugin := range found {
		line := pluginLine{
			Kind: plugin.Kind, Name: plugin.Name, Version: plugin.Version, Path: plugin.Path, Settings: []pluginLineSetting{},
		}
		for _, s := range plugin.Settings {
			line.Settings = append(line.Settings, pluginLineSetting{s.Name, pluginVariable(plugin, s), s.Default, s.Description})
		}
		if plugin.Err != nil {
			line.Error = plugin.Err.Error()
		}
		if err := json.NewEncoder(out).Encode(line); err != nil {
			return err
		}
	}
	return nil
}
