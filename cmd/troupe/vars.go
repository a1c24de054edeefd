package main

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/internal/vars"
	"github.com/troupe/troupe/plugins"
)

// hiddenValue stands for what the user gave a plugin, which may be a password.
const hiddenValue = "(set)"

type varsFlags struct {
	format, verbosity string
	categories        []string
	noDescriptions    bool
}

func newVarsCommand() *cobra.Command {
	var flags varsFlags
	cmd := &cobra.Command{
		Use:   "vars",
		Short: "List the control variables, the performance variables and their categories",
		Long: `List the control variables, with the values that the TROUPE_* environment gives
them, then the performance variables, then the categories.

Each plugin that can be loaded by name is started and asked for its settings.
Their values may be secrets, so one that the environment gives shows as ` + hiddenValue + `.`,
		Example: `  troupe vars --nodesc
  troupe vars --category messages --verbosity tuner-basic
  troupe vars --format json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return flags.run(cmd) },
	}
	set := cmd.Flags()
	set.StringVar(&flags.format, "format", "table", "print as `FORMAT`: table, or json with one entry a line")
	set.StringSliceVar(&flags.categories, "category", nil, "list only what is in or below the categories in `LIST`")
	set.StringVar(&flags.verbosity, "verbosity", "developer-all", "list up to `LEVEL`: user, tuner or developer, with -basic, -detail or -all")
	set.BoolVar(&flags.noDescriptions, "nodesc", false, "leave out the descriptions (also -nodesc)")
	// To the parser, -nodesc is the short flag n with the value "odesc".
	set.FuncP("one-dash-nodesc", "n", "", func(rest string) error {
		if flags.noDescriptions = true; rest != "odesc" {
			return errors.New("did you mean --nodesc?")
		}
		return nil
	})
	set.Lookup("one-dash-nodesc").Hidden = true
	return cmd
}

func (f *varsFlags) run(cmd *cobra.Command) error {
	write := map[string]func(io.Writer, varsListing) error{
		"table": writeVarsTables, "json": writeVarsLines,
	}[strings.ToLower(strings.TrimSpace(f.format))]
	if write == nil {
		return fmt.Errorf("%w: --format is %q, not table or json", faults.ErrArgument, f.format)
	}
	settings, err := vars.Load(os.Environ(), nil)
	if err != nil {
		return err
	}
	catalog := catalogWithPlugins(cmd, &settings)
	if err := catalog.KeepVerbosity(f.verbosity); err != nil {
		return err
	}
	if len(f.categories) > 0 {
		if err := catalog.KeepCategories(f.categories...); err != nil {
			return err
		}
	}
	return write(cmd.OutOrStdout(), newVarsListing(catalog, &settings, !f.noDescriptions))
}

func catalogWithPlugins(cmd *cobra.Command, settings *vars.Settings) *vars.Catalog {
	options := plugins.Options{Path: settings.PluginPath, SHA256: map[string]string{}}
	for name, sum := range settings.PluginSHA256 {
		options.SHA256[name] = hex.EncodeToString(sum[:])
	}
	catalog := vars.NewCatalog()
	for _, plugin := range plugins.List(cmd.Context(), options) {
		if plugin.Err != nil {
			cmd.PrintErrln("troupe: a plugin's settings are left out:", plugin.Err)
		}
		given := settings.Plugin(plugin.Kind, plugin.Name)
		for _, s := range plugin.Settings {
			value := s.Default
			if _, ok := given[strings.ReplaceAll(strings.ToLower(s.Name), "-", "_")]; ok {
				value = hiddenValue
			}
			catalog.AddPluginSetting(plugin.Kind, plugin.Name, s.Name, s.Description, s.Default, value)
		}
	}
	return catalog
}
