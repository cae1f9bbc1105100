package main

import (
	"github.com/alecthomas/kong"
)

// warnOfRepeats names each flag, and each key of a KEY=VALUE flag, of which only the last
// counts. It is no error, because wrappers override their own flags so. It shows no value,
// which may be a password.
func warnOfRepeats(con *console, parsed *kong.Context) {
	given := map[string]int{}
	note := func(name string) {
		if given[name]++; given[name] == 2 {
			con.notef("%s is given more than once; only the last counts", name)
		}
	}
	for _, step := range parsed.Path {
		if step.Flag != nil && !step.Flag.IsSlice() {
			note("--" + step.Flag.Name)
		}
	}
	for _, flag := range parsed.Flags() {
		pairs, _ := flag.Target.Interface().([]keyValue)
		for _, pair := range pairs {
			note("--" + flag.Name + " " + printable(canonicalProperty(pair.key)))
		}
	}
}
