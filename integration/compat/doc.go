// Package compat checks that what worked with the last release still works: its
// API, a program written against it, its command line and a state topic that it wrote.
//
// The files in testdata were recorded from the release, so "make compat" needs
// neither its code nor git. "make compat-release" does: it also has the release
// read what today's code writes, and with ARGS=-update it records the files anew.
package compat
