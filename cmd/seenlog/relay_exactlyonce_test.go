package main

import "testing"

func TestARelaysExportIsRefusedByARelayWithAnotherIDRule(t *testing.T) {
	j, topic := newRelayTopic(t, 1)
	topic.prepare(t, j)
	topic.importLines(t, `{"id":"a"}`).expectPart(t, exitOK, "imported 1 ID;")
	exported := topic.run(t, "export").stdout

	other := stateTopic{"-b", j.Brokers[0], "-t", "other"}
	other.run(t, "relay", "--prepare", "--from", j.From, "--to", j.To, "--group=other", "--id-field=order.id", "--state-dir", t.TempDir()).
		expectPart(t, exitOK, "prepared")
	other.importLines(t, exported).expectFailure(t, exitBadInput, "with the ID flags of the relay that was exported")
	other.run(t, "stats", "--json").expectPart(t, exitOK, `"ids":0`)
}

func TestPrepareRefusesAnotherPartitionCount(t *testing.T) {
	j, topic := newRelayTopic(t, 1)
	topic.prepare(t, j)
	prepare := func(flags ...string) result {
		return topic.run(t, "relay", append(flags, "--prepare", "--from", j.From, "--to", j.To, "--group", j.Group, "--state-dir", t.TempDir())...)
	}
	prepare("--partitions=8").expectFailure(t, exitFailed, "has the partition count 2, not 8")
	prepare().expectPart(t, exitOK, "prepared")
}
