package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/internal/cli/filter"
	"github.com/seenlog/seenlog/internal/cli/inspect"
	"github.com/seenlog/seenlog/repository"
)

type whyCmd struct {
	ID     string `arg:"" help:"The ID; put -- before one that starts with a dash."`
	Base64 bool   `name:"base64" help:"The ID is in base64, as in id_base64."`
	JSON   bool   `help:"Print one JSON object."`
	topicFlags
	windowFlags
}

type whyAnswer struct {
	jsonID
	StoredAs    string          `json:"stored_as,omitempty"`
	Verdict     inspect.Verdict `json:"verdict"`
	Explanation string          `json:"explanation"`
	Omitted     int             `json:"records_omitted"`
	Records     []shownRecord   `json:"records"`
}

func (*whyCmd) Help() string {
	return `Reads the whole topic, writing nothing. Says whether a message with this ID is dropped and why, and lists the ID's adds, removes, clears and leases. Give it the replicas' --capacity and --ttl. Exits with 0 if the ID is seen, and else with 1.

Example:

	seenlog why -b localhost:9092 -t seen-orders order-17`
}

func (c *whyCmd) Run(ctx context.Context, con *console) error {
	text := c.ID
	if c.Base64 {
		decoded, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return usageErrorf("the ID: %w", err)
		}
		text = string(decoded)
	}
	if text == "" {
		return usageErrorf("the ID is empty")
	}
	trace, err := c.trace(ctx, con, text)
	if err != nil {
		return err
	}

	verdict, cause := trace.Verdict(time.Now())
	answer := whyAnswer{
		jsonID: newJSONID(text), Verdict: verdict, Explanation: c.explain(trace, verdict, showRecord(cause)),
		Omitted: trace.Omitted, Records: []shownRecord{},
	}
	if trace.ID != text {
		answer.StoredAs = trace.ID
	}
	for _, r := range trace.Records {
		answer.Records = append(answer.Records, showRecord(r))
	}
	if err := c.print(con, answer); err != nil || verdict == inspect.Seen {
		return err
	}
	return errAnswerIsNo
}

// trace looks for the text as FitID stores it, and else as it is: a hash that was
// copied from watch must not be hashed again.
func (c *whyCmd) trace(ctx context.Context, con *console, text string) (*inspect.Trace, error) {
	cfg, err := c.config(con, c.windowFlags)
	if err != nil {
		return nil, err
	}
	onProgress := func(int64, int64) {}
	bar := newReplayBar(con.err, time.Now().Add(quietReplay))
	if con.terminal {
		onProgress = func(read, total int64) { bar.update(repository.Progress{Read: read, Total: total}) }
	}
	ids := []string{repository.FitID(text), text, repository.FitID(filter.JSONPrefix + text)}
	traces, err := inspect.TraceAll(ctx, existingTopic(cfg), ids, c.TTL, onProgress)
	bar.close()
	if err != nil {
		return nil, err
	}
	fitted, verbatim, asJSON := traces[0], traces[1], traces[2]
	switch {
	case fitted.Named:
	case verbatim.Named:
		return verbatim, nil
	case asJSON.Named:
		con.notef("filter --key has met %s as a JSON value that is not a string; its ID is %s", printable(text), printable(asJSON.ID))
	}
	return fitted, nil
}

func (c *whyCmd) explain(trace *inspect.Trace, verdict inspect.Verdict, cause shownRecord) string {
	origin := fmt.Sprintf("at %s by writer %s (partition %d, offset %d)", formatTime(cause.Time), cause.Writer, cause.Partition, cause.Offset)
	const handled = " A message with this ID is handled."
	switch verdict {
	case inspect.Seen:
		if trace.AddsSince >= int64(c.Capacity) {
			return fmt.Sprintf("It was added %s. A message with this ID is dropped unless the replica has evicted it, as it may have: "+
				"the capacity is %d, and %s came later.", origin, c.Capacity, count(trace.AddsSince, "add"))
		}
		return fmt.Sprintf("It was added %s. A message with this ID is dropped.", origin)
	case inspect.Leased:
		return fmt.Sprintf("It was leased for %g s %s. A message with this ID waits for that work to end.", cause.TermSeconds, origin)
	case inspect.Expired:
		return fmt.Sprintf("It was last added %s, and the TTL of %v has passed.", origin, c.TTL) + handled
	case inspect.Removed:
		return fmt.Sprintf("It was removed %s.", origin) + handled
	case inspect.Cleared:
		return fmt.Sprintf("It was cleared %s.", origin) + handled
	}
	return "The topic holds no add of it. A message with this ID is handled, unless the replica remembers an add that retention has deleted."
}

func (c *whyCmd) print(con *console, answer whyAnswer) error {
	if c.JSON {
		return con.printJSON(answer)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s\n", answer.Verdict, answer.Explanation)
	if answer.StoredAs != "" {
		fmt.Fprintf(&text, "The ID is stored as %s.\n", answer.StoredAs)
	}
	if answer.Omitted > 0 {
		fmt.Fprintf(&text, "Not shown: %s.\n", count(answer.Omitted, "earlier record"))
	}
	for _, r := range answer.Records {
		term := ""
		if r.Action == broadcast.Claim.String() || r.Action == broadcast.Renew.String() {
			term = fmt.Sprintf("for %g s", r.TermSeconds)
		}
		text.WriteString(r.line(term))
	}
	return con.printf("%s", &text)
}
