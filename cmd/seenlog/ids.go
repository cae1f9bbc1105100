package main

import (
	"context"
	"slices"

	"github.com/seenlog/seenlog/internal/cli/filter"
	"github.com/seenlog/seenlog/repository"
)

// idArguments are what add, contains and remove have in common.
type idArguments struct {
	IDs   []string `arg:"" name:"id" help:"The IDs; put -- before any that starts with a dash."`
	Quiet bool     `short:"q" help:"Print nothing; the exit code is the answer."`
}

// ids returns the IDs as filter would store them.
func (a *idArguments) ids() ([]string, error) {
	ids := make([]string, len(a.IDs))
	for i, text := range a.IDs {
		if text == "" {
			return nil, usageErrorf("ID number %d is empty", i+1)
		}
		ids[i] = repository.FitID(text)
	}
	return ids, nil
}

// answer prints a line for each answer, and returns errAnswerIsNo unless all are yes.
// If failure cut the answers short, it prints those that there are and returns failure.
func (a *idArguments) answer(con *console, answers []bool, yes, no string, failure error) error {
	for i, answer := range answers {
		word := no
		if answer {
			word = yes
		}
		if !a.Quiet {
			if err := con.printf("%s\t%s\n", word, printable(a.IDs[i])); err != nil {
				return err
			}
		}
	}
	if failure == nil && slices.Contains(answers, false) {
		return errAnswerIsNo
	}
	return failure
}

// hintAtNumber helps someone who looks for a JSON number under the ID of a string.
func (a *idArguments) hintAtNumber(ctx context.Context, con *console, repo *repository.Repository, missing string) {
	id := repository.FitID(filter.JSONPrefix + missing)
	if seen, err := repo.Contains(ctx, id); err == nil && seen && !a.Quiet {
		con.notef("filter --key has seen %s as a JSON value that is not a string; its ID is %s", printable(missing), printable(id))
	}
}

// askEach puts a question about each ID in turn, and stops at the first error.
func (a *idArguments) askEach(ctx context.Context, con *console, repo *repository.Repository, ids []string,
	ask func(context.Context, string) (bool, error),
) ([]bool, error) {
	var answers []bool
	for _, id := range ids {
		present, err := ask(ctx, id)
		if err != nil {
			return answers, err
		}
		if !present {
			a.hintAtNumber(ctx, con, repo, id)
		}
		answers = append(answers, present)
	}
	return answers, nil
}
