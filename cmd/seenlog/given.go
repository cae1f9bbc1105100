package main

import (
	"os"
	"slices"

	"github.com/alecthomas/kong"
)

// given returns the first of these flags that is on the command line, or "".
func given(parsed *kong.Context, names ...string) string {
	for _, step := range parsed.Path {
		if step.Flag != nil && slices.Contains(names, step.Flag.Name) {
			return step.Flag.Name
		}
	}
	return ""
}

// isChosen reports whether a flag has its value from the command line or from its variable, and not by default.
func isChosen(parsed *kong.Context, name string) bool {
	isSet := func(variable string) bool { return os.Getenv(variable) != "" }
	return given(parsed, name) != "" || slices.ContainsFunc(parsed.Flags(), func(flag *kong.Flag) bool {
		return flag.Name == name && slices.ContainsFunc(flag.Envs, isSet)
	})
}
