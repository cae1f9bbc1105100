package main

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"
)

// sampleValue returns a value that the flag takes.
func sampleValue(flag *kong.Flag) string {
	switch _, duration := flag.Target.Interface().(time.Duration); {
	case flag.Enum != "":
		return flag.EnumSlice()[0]
	case flag.IsBool():
		return "true"
	case duration:
		return "1s"
	case flag.Target.CanInt(), flag.Target.CanUint(), flag.Target.Type() == reflect.TypeFor[[]int](), flag.Target.Type() == reflect.TypeFor[*int]():
		return "1"
	}
	return "key=hunter2"
}

// Each flag of each command is given twice. It must either keep both values, or say that it does not.
func TestNoFlagIgnoresARepeatInSilence(t *testing.T) {
	t.Parallel()
	parser, err := newParser(&commands{})
	if err != nil {
		t.Fatal(err)
	}
	for _, command := range parser.Model.Children {
		for _, flag := range command.Flags {
			args := []string{command.Name, "--" + flag.Name + "=" + sampleValue(flag)}
			for _, other := range command.Flags {
				if other.Required && other != flag {
					args = append(args, "--"+other.Name+"=x")
				}
			}
			for range command.Positional {
				args = append(args, "x")
			}
			if warning := parseAndWarn(t, parser, args); warning != "" {
				t.Errorf("%q: %s", args, warning)
			}
			warning := parseAndWarn(t, parser, slices.Insert(args, 1, args[1]))
			keptBoth := flag.IsSlice() && flag.Target.Len() == 2 && flag.Target.Type() != reflect.TypeFor[[]keyValue]()
			if warned := strings.HasPrefix(warning, "seenlog: --"+flag.Name+" "); warned == keptBoth || strings.Contains(warning, "hunter2") {
				t.Errorf("%s --%s twice gives %v and the warning %q", command.Name, flag.Name, flag.Target, warning)
			}
		}
	}
}

func parseAndWarn(t *testing.T, parser *kong.Kong, args []string) string {
	t.Helper()
	parsed, err := parser.Parse(args)
	if err != nil {
		t.Fatalf("%q: %v", args, err)
	}
	for _, flag := range parsed.Flags() {
		flag.Set = false // kong would remember it in the next parse, and a new parser for each is slow
	}
	var stderr strings.Builder
	warnOfRepeats(newConsole(nil, nil, &stderr), parsed)
	return stderr.String()
}

func TestRepeatsUnderOtherNamesAreFoundToo(t *testing.T) {
	for flags, want := range map[string]string{
		"-t a --topic b": "--topic is given more than once",
		"-t a -X sasl.mechanism=a -X sasl.mechanisms=b": "--property sasl.mechanisms is given more than once",
		"-t a --topic-config k=1;other=;k=2":            "--topic-config k is given more than once",
	} {
		seenlog(t, strings.Fields("filter "+flags)...).expectFailure(t, exitUsage, want) // for want of brokers
	}
}
