package main

import "testing"

func TestExportAndImport(t *testing.T) {
	t.Parallel()
	from, to := newStateTopic(t), newStateTopic(t)
	load := func(stdin string, args ...string) result {
		return seenlogWith(t.Context(), stdin, to.args("import", args...)...)
	}
	from.run(t, "export").expectFailure(t, exitFailed, "does not exist")
	from.run(t, "add", "a", "\xff", "c").expectPart(t, exitOK, "added")
	from.run(t, "export", "--capacity=2").expectFailure(t, exitFailed, "not whole")
	exported := from.run(t, "export")
	exported.expectFailure(t, exitOK, "exported 3 IDs")

	load(exported.stdout, "--check").expect(t, exitOK, "read 3 IDs, and found no fault\n")
	load(exported.stdout[:len(exported.stdout)-5], "--check").expectFailure(t, exitBadInput, "standard input, line 5: ")
	load("", "no-such-file").expectFailure(t, exitBadInput, "no such file")
	to.run(t, "stats").expectFailure(t, exitFailed, "does not exist")

	load(exported.stdout).expect(t, exitOK, "imported 3 IDs; 0 already there, 0 expired\n")
	to.run(t, "contains", "-q", "a", "\xff", "c").expect(t, exitOK, "")
	load(`{"id":"a"}`, "--scope=mail", "--capacity=3").expectFailure(t, exitOK, "exceeds the capacity of 3")
	to.run(t, "contains", "-q", "--scope=mail", "a").expect(t, exitOK, "")
}

func TestARestoreOfNoIDsStillGivesTheTopicItsRetention(t *testing.T) {
	t.Parallel()
	to := newStateTopic(t)
	to.importLines(t, `{"seenlog_export":1,"topic":"seen","exported":"2026-03-01T10:00:00Z","retention_ms":34560000000}
{"seenlog_export_end":0}`).expectPart(t, exitOK, "imported 0 IDs")
	to.run(t, "export").expectPart(t, exitOK, `"retention_ms":34560000000}`)
}

func TestARestoreRemembersAsLongAsTheTopicThatWasExported(t *testing.T) {
	t.Parallel()
	exportWith := func(t *testing.T, retention string) string {
		from := newStateTopic(t)
		from.run(t, "add", "-q", "--topic-config=retention.ms="+retention, "a").expect(t, exitOK, "")
		return from.run(t, "export").stdout
	}
	expectRestored := func(t *testing.T, export, retention string) {
		to := newStateTopic(t)
		to.importLines(t, export).expectPart(t, exitOK, "imported 1 ID")
		to.run(t, "export").expectPart(t, exitOK, `"retention_ms":`+retention+"}")
	}
	for _, retention := range []string{"34560000000", "-1"} {
		t.Run(retention, func(t *testing.T) {
			t.Parallel()
			export, short := exportWith(t, retention), newStateTopic(t)
			expectRestored(t, export, retention)
			short.run(t, "add", "-q", "b").expect(t, exitOK, "")
			short.importLines(t, export).expectFailure(t, exitUsage, "set its retention.ms to "+retention+", or accept that with --ttl 168h0m0s")
			short.importLines(t, export, "--topic-config=retention.ms="+retention).expectFailure(t, exitUsage, "forgets sooner")
			short.importLines(t, export, "--ttl=168h").expectPart(t, exitOK, "imported 1 ID")
		})
	}
	expectRestored(t, `{"seenlog_export":1,"topic":"seen","exported":"2026-03-01T10:00:00Z"}
{"id":"a","added":"2026-01-30T11:00:00Z"}
{"seenlog_export_end":1}`, "2592000000")
}
