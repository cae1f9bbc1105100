package main

import (
	"bytes"
	"errors"
	"runtime/pprof"

	"github.com/google/pprof/profile"
)

// A profiler gathers one CPU profile from many stretches of time.
type profiler struct {
	on    bool
	parts []*profile.Profile
}

// cover runs work, and profiles it if that is wanted.
func (p *profiler) cover(wanted bool, work func() error) error {
	if !p.on || !wanted {
		return work()
	}
	var raw bytes.Buffer
	if err := pprof.StartCPUProfile(&raw); err != nil {
		return err
	}
	err := work()
	pprof.StopCPUProfile()
	if err != nil {
		return err
	}
	part, err := profile.Parse(&raw)
	if err == nil {
		p.parts = append(p.parts, part)
	}
	return err
}

func (p *profiler) merged() ([]byte, error) {
	if len(p.parts) == 0 {
		return nil, errors.New("no turn of seenlog's was profiled")
	}
	whole, err := profile.Merge(p.parts)
	if err != nil {
		return nil, err
	}
	var file bytes.Buffer
	err = whole.Write(&file)
	return file.Bytes(), err
}
