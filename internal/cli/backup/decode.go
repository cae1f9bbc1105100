package backup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/tidwall/gjson"

	"github.com/seenlog/seenlog/internal/lines"
)

// readInputs hands on each entry, until take fails. What admit refuses is a fault of its line.
// Any other error is a [*lines.Error].
func readInputs(inputs []lines.Input, scope string, admit, take func(entry) error) error {
	for _, input := range inputs {
		if err := readInput(input, scope, admit, take); err != nil {
			return err
		}
	}
	return nil
}

func readInput(input lines.Input, scope string, admit, take func(entry) error) error {
	source, err := lines.Open(input, false)
	if err != nil {
		return err
	}
	defer source.Close()
	d := decoder{scope: scope}
	for {
		line, err := source.Next()
		if _, bad := errors.AsType[*lines.Error](err); bad {
			return err
		} else if err != nil {
			break
		}
		e, err := d.decode(line)
		if err != nil {
			return source.Fault(err)
		}
		if !e.hasID() && e.export == nil {
			continue
		}
		if err := admit(e); err != nil {
			return source.Fault(err)
		}
		if err := take(e); err != nil {
			return err
		}
	}
	switch {
	case !d.started:
		return &lines.Error{Name: input.Name, Err: fmt.Errorf("%s is empty, which no export is; did the command that wrote it fail?", input.Name)}
	case d.export != nil:
		return source.Fault(errCutShort)
	}
	return nil
}

var errCutShort = errors.New("the export is cut short: it lacks its last line, so IDs are missing")

// decoder takes the lines of one input, which may hold several exports, and IDs outside any.
type decoder struct {
	scope   string
	started bool
	// export is the first line of the one that is being read, or nil.
	export *firstLine
	ids    int64 // in the export so far
}

// decode returns the zero entry for a line that neither holds an ID nor opens an export.
func (d *decoder) decode(line []byte) (entry, error) {
	if line = bytes.TrimSpace(line); len(line) == 0 {
		return entry{}, nil
	}
	d.started = true
	if err := d.checkIsObject(line); err != nil {
		return entry{}, err
	}
	if version := gjson.GetBytes(line, "seenlog_export"); version.Exists() {
		err := d.begin(version, line)
		return entry{export: d.export}, err
	}
	if count := gjson.GetBytes(line, "seenlog_export_end"); count.Exists() {
		return entry{}, d.end(count.Int())
	}
	var l idLine
	strict := json.NewDecoder(bytes.NewReader(line))
	strict.DisallowUnknownFields() // a misspelt scope would put the ID in the wrong place
	if err := strict.Decode(&l); err != nil {
		return entry{}, explain(err)
	}
	d.ids++
	e, err := l.entry(d.scope)
	e.export = d.export
	return e, err
}

func (d *decoder) checkIsObject(line []byte) error {
	switch {
	case line[0] == '{' && json.Valid(line):
		return nil
	case d.export != nil:
		return errors.New("not a whole JSON object; the export is cut short or damaged")
	case line[0] == '[':
		return lines.ErrJSONArray
	case string(line) == "{":
		return lines.ErrJSONObject
	case line[0] == '{':
		return fmt.Errorf("not JSON: %w", json.Unmarshal(line, new(any)))
	}
	return fmt.Errorf(`%.40q is not a JSON object; remove the line, or if the file is a list of bare IDs, pipe it through "jq -Rc '{id: .}'"`, line)
}

func (d *decoder) begin(version gjson.Result, line []byte) error {
	switch {
	case d.export != nil:
		return errCutShort
	case version.Int() > relayVersion:
		return fmt.Errorf("the export has version %d, and this release reads up to %d; upgrade seenlog", version.Int(), relayVersion)
	case version.Int() < 1:
		return fmt.Errorf("%.32s is not a version", version.Raw)
	}
	d.export = &firstLine{
		Version:     int(version.Int()),
		Exported:    gjson.GetBytes(line, "exported").Time(),
		Rule:        gjson.GetBytes(line, "id_rule").String(),
		RetentionMS: gjson.GetBytes(line, "retention_ms").Int(),
	}
	d.ids = 0
	return nil
}

func (d *decoder) end(count int64) error {
	const fix = `to import a part on purpose, first drop the first and last lines, with "grep -v '^{.seenlog_export'"`
	switch {
	case d.export == nil:
		return errors.New("an export ends here, but its first line is missing; " + fix)
	case count != d.ids:
		return fmt.Errorf("the export had %d IDs, and %d are here; %s", count, d.ids, fix)
	}
	d.export = nil
	return nil
}

// explain puts the decoder's errors in the file's terms.
func explain(err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !ok:
		return fmt.Errorf("%w; the fields are id, scope, added and those that export writes", err)
	case wrong.Field == "id" && wrong.Value == "number":
		return errors.New(`the id is a number; write "42" if it comes in a header or a key, and "json:42" if it is a number in a JSON field`)
	case wrong.Field == "added":
		return errNotATime
	case wrong.Type.Kind() == reflect.String:
		return fmt.Errorf("%q must be a string, and is a JSON %s", wrong.Field, wrong.Value)
	case reflect.Zero(wrong.Type).CanInt():
		return fmt.Errorf("%q must be a whole number without a point or quotes, and is a JSON %.40s", wrong.Field, wrong.Value)
	}
	return fmt.Errorf("%q cannot be a JSON %s", wrong.Field, wrong.Value)
}
