package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"

	"github.com/seenlog/seenlog/broadcast"
	"github.com/seenlog/seenlog/eventid"
	"github.com/seenlog/seenlog/repository"
)

// jsonPrefix starts the ID of a JSON value that is not a string.
const jsonPrefix = "json:"

// idArguments name IDs, also those that a shell cannot pass as they are.
type idArguments struct {
	IDs    []string `arg:"" name:"id" help:"The IDs; put -- before any that starts with a dash."`
	Parts  bool     `help:"The arguments are the parts of one ID, in the order of filter's or relay's flags."`
	Base64 bool     `name:"base64" help:"Each argument is in base64, as in id_base64."`
}

// texts returns the IDs that the arguments name, before FitID.
func (a *idArguments) texts() ([]string, error) {
	texts := slices.Clone(a.IDs)
	for i := range texts {
		if a.Base64 {
			decoded, err := base64.StdEncoding.DecodeString(texts[i])
			if err != nil {
				return nil, usageErrorf("ID number %d: %w", i+1, err)
			}
			texts[i] = string(decoded)
		}
		if texts[i] == "" {
			return nil, usageErrorf("ID number %d is empty", i+1)
		}
	}
	if a.Parts {
		return []string{eventid.Join(texts...)}, nil
	}
	return texts, nil
}

// idQuestion is what add, contains and remove have in common.
type idQuestion struct {
	idArguments
	Quiet bool `short:"q" help:"Print nothing; the exit code is the answer."`
	scopeFlags
}

// answer prints a line for each answer, and returns errAnswerIsNo unless all are yes.
// If failure cut the answers short, it prints those that there are and returns failure.
func (q *idQuestion) answer(con *console, texts []string, answers []bool, yes, no string, failure error) error {
	for i, answer := range answers {
		word := no
		if answer {
			word = yes
		}
		if !q.Quiet {
			if err := con.printf("%s\t%s\n", word, printable(texts[i])); err != nil {
				return err
			}
		}
	}
	if failure == nil && slices.Contains(answers, false) {
		return errAnswerIsNo
	}
	return failure
}

// askEach puts a question about each ID in turn, and stops at the first error.
func (q *idQuestion) askEach(ctx context.Context, con *console, repo *repository.Repository, texts []string,
	ask func(idStore, context.Context, string) (bool, error),
) ([]bool, error) {
	store, err := q.within(repo)
	if err != nil {
		return nil, err
	}
	var answers []bool
	for _, text := range texts {
		id := repository.FitID(text)
		present, err := ask(store, ctx, id)
		if err == nil && !present && id != text && broadcast.CheckID(text) == nil {
			present, err = ask(store, ctx, text) // a hash that was copied from watch or a log, as in why
		}
		if err != nil {
			return answers, err
		}
		if !present && !q.Quiet {
			q.hintAtNumber(ctx, con, store, text)
		}
		answers = append(answers, present)
	}
	return answers, nil
}

// hintAtNumber helps someone who looks for a JSON number under the ID of a string.
func (a *idArguments) hintAtNumber(ctx context.Context, con *console, store idStore, missing string) {
	if a.Parts {
		a.hintAtParts(con)
		return
	}
	id := repository.FitID(jsonPrefix + missing)
	if seen, err := store.Contains(ctx, id); err == nil && seen {
		con.notef("filter --key has seen %s as a JSON value that is not a string; its ID is %s", printable(missing), printable(id))
	}
}

func (a *idArguments) hintAtParts(con *console) {
	if i := slices.IndexFunc(a.IDs, func(part string) bool { return json.Valid([]byte(part)) }); a.Parts && i >= 0 {
		con.notef("if the part %s is a JSON value that is not a string, write it as %s", printable(a.IDs[i]), printable(jsonPrefix+a.IDs[i]))
	}
}
