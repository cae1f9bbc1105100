package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/seenlog/seenlog/internal/cli/inspect"
	"github.com/seenlog/seenlog/internal/record"
	"github.com/seenlog/seenlog/repository"
)

type whyCmd struct {
	idArguments
	JSON       bool `help:"Print one JSON object."`
	ShowResult bool `help:"Print the ID's stored result, which may be confidential."`
	topicFlags
	scopeFlags
	toolReplicaFlags
}

type whyAnswer struct {
	jsonID
	Scope       scopeName       `json:"scope,omitempty"`
	StoredAs    string          `json:"stored_as,omitempty"`
	Verdict     inspect.Verdict `json:"verdict"`
	Limit       string          `json:"limit,omitempty"`
	Explanation string          `json:"explanation"`
	// Source is that of the first copy, and Result that of the last add.
	Source  *shownSource  `json:"source,omitempty"`
	Result  *shownResult  `json:"result,omitempty"`
	Omitted int           `json:"records_omitted"`
	Records []shownRecord `json:"records"`
}

func (*whyCmd) Help() string {
	return `Reads the whole topic, writing nothing. Says whether a message with one ID is dropped and why, or which limit has ended its window, and lists the ID's adds, removes, clears and leases. It tells where a consumer met the first copy, and whether a result is stored. Exits with 0 if the ID is seen, as contains does, and else with 1.

On an exactly-once relay's topic it reads only the ID's shard. It says when and where the first copy was read, and lists each duplicate with its place in the source.

Examples:

	seenlog why -b localhost:9092 -t seen-orders order-17
	seenlog why -b localhost:9092 -t seen-events --parts /shop/eu 17`
}

func (c *whyCmd) Run(ctx context.Context, con *console) error {
	texts, err := c.texts()
	if err != nil {
		return err
	}
	if len(texts) > 1 {
		return usageErrorf("why takes one ID; if these are its parts, add --parts")
	}
	cfg, err := c.config(con, readOnly{}, c.window(ctx, con))
	if isRelayTopic(err) {
		return c.runOnRelay(ctx, con, texts[0])
	}
	if err != nil {
		return err
	}
	id, trace, err := c.trace(ctx, con, cfg, texts[0])
	if err != nil {
		return err
	}
	replica, err := c.askReplica(ctx, con, cfg, id)
	if err != nil {
		return err
	}

	verdict, cause := trace.Verdict(time.Now(), replica)
	answer := whyAnswer{jsonID: newJSONID(texts[0]), Scope: c.Scope, Verdict: verdict, Omitted: trace.Omitted, Records: []shownRecord{}}
	answer.Limit, answer.Explanation = explainVerdict(cfg, trace, verdict, showRecord(cause))
	if verdict == inspect.Seen && !cause.Time.IsZero() {
		answer.Source, answer.Result = showRecord(cause).Source, showAttachment(trace.Attachment()).Result
	}
	if c.ShowResult && answer.Result != nil && answer.Result.Stored {
		answer.Result.reveal(trace.Attachment().Result)
	}
	if id != texts[0] {
		answer.StoredAs = id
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
func (c *whyCmd) trace(ctx context.Context, con *console, cfg repository.Config, text string) (id string, _ *inspect.Trace, _ error) {
	onProgress := func(int64, int64) {}
	bar := newReplayBar(con.err, time.Now().Add(quietReplay))
	if con.terminal {
		onProgress = func(read, total int64) { bar.update(repository.Progress{Read: read, Total: total}) }
	}
	fitted, asJSON, scope := repository.FitID(text), repository.FitID(jsonPrefix+text), string(c.Scope)
	stored := []string{record.Scoped(scope, fitted), record.Scoped(scope, text), record.Scoped(scope, asJSON)}
	traces, err := inspect.TraceAll(ctx, existingTopic(cfg), stored, cfg.TTL, onProgress)
	bar.close()
	switch {
	case err != nil:
		return "", nil, err
	case traces[0].Named:
	case traces[1].Named:
		return text, traces[1], nil
	case traces[2].Named:
		con.notef("filter --key has met %s as a JSON value that is not a string; its ID is %s", printable(text), printable(asJSON))
	default:
		c.hintAtParts(con)
	}
	return fitted, traces[0], nil
}

// askReplica replays the topic as contains does, so that the two cannot disagree.
func (c *whyCmd) askReplica(ctx context.Context, con *console, cfg repository.Config, id string) (inspect.Replica, error) {
	cfg.Logger = zerolog.Nop() // the trace gave the warnings that matter
	repo, err := openRepository(ctx, con, cfg)
	if err != nil {
		return inspect.Replica{}, err
	}
	defer closeRepository(con, repo)
	store, err := c.within(repo)
	if err != nil {
		return inspect.Replica{}, err
	}
	holds, err := store.Contains(ctx, id)
	return inspect.Replica{Holds: holds, Full: cfg.Dir == "" && mayLackIDs(repo.Stats())}, err
}

// explainVerdict also names the limit that has, or may have, ended the ID's window.
func explainVerdict(cfg repository.Config, trace *inspect.Trace, verdict inspect.Verdict, cause shownRecord) (limit, explanation string) {
	origin := fmt.Sprintf("at %s by writer %s (partition %d, offset %d)", formatTime(cause.Time), cause.Writer, cause.Partition, cause.Offset)
	if cause.Time.IsZero() {
		origin = "while the topic was being read"
	}
	const handled = " A message with this ID is handled."
	switch verdict {
	case inspect.Seen:
		if trace.Started() {
			return "", fmt.Sprintf("At-most-once work on it started %s, and has no result. A retry is told that the work is in progress, "+
				"or that its outcome is unknown. If it had no effect, remove the ID.", origin)
		}
		return "", fmt.Sprintf("It was added %s. A message with this ID is dropped.", origin)
	case inspect.Leased:
		return "", fmt.Sprintf("It was leased for %g s %s. A message with this ID waits for that work to end.", cause.TermSeconds, origin)
	case inspect.Expired:
		return "ttl", fmt.Sprintf("It was last added %s, and the TTL of %v has passed.", origin, cfg.TTL) + handled
	case inspect.Evicted:
		return "capacity", fmt.Sprintf("It was last added %s, and the capacity of %d has pushed it out: %s came later. "+
			"A message with this ID is handled, unless a running replica kept it by meeting it again. "+
			"A state directory (Dir, --state-dir) would have kept it.", origin, cfg.Capacity, count(trace.AddsSince, "add"))
	case inspect.Removed:
		return "", fmt.Sprintf("It was removed %s.", origin) + handled
	case inspect.Cleared:
		return "", fmt.Sprintf("It was cleared %s.", origin) + handled
	}
	if trace.AmongHTTPKeys {
		return "", `The topic holds no add of it, but that says nothing of a request with this key: the proxy and the middleware store keys as hashes. ` +
			`Give an ID that starts with "http:", as "seenlog unknown" and "seenlog watch" list them.`
	}
	if !trace.Truncated {
		return "", "The topic holds no add of it, and retention has deleted nothing." + handled
	}
	deleted := "the oldest records"
	if !trace.Oldest.IsZero() {
		deleted = "the records before " + formatTime(trace.Oldest)
	}
	return "retention", fmt.Sprintf("The topic holds no add of it. If there was one, it went when retention deleted %s. "+
		"A message with this ID is handled, unless a running replica remembers that add.", deleted)
}

func (c *whyCmd) print(con *console, answer whyAnswer) error {
	if c.JSON {
		return con.printJSON(answer)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s\n", answer.Verdict, answer.Explanation)
	if answer.Source != nil {
		fmt.Fprintf(&text, "The first copy came from %s.\n", answer.Source)
	}
	if answer.Result != nil {
		fmt.Fprintln(&text, answer.Result.sentence())
	} else if c.ShowResult {
		fmt.Fprintln(&text, "It has no result.")
	}
	if answer.StoredAs != "" {
		fmt.Fprintf(&text, "The ID is stored as %s.\n", answer.StoredAs)
	}
	if answer.Omitted > 0 {
		fmt.Fprintf(&text, "Not shown: %s.\n", count(answer.Omitted, "earlier record"))
	}
	for _, r := range answer.Records {
		last := r.describe()
		if r.TermSeconds > 0 {
			last = strings.TrimSuffix(fmt.Sprintf("for %g s; %s", r.TermSeconds, last), "; ")
		}
		text.WriteString(r.line(last))
	}
	return con.printf("%s", &text)
}
