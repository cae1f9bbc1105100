package registry

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/twmb/avro"

	"github.com/seenlog/seenlog/internal/framing"
)

type avroKind uint8

const (
	avroNull avroKind = iota
	avroBoolean
	avroInteger
	avroFloat
	avroDouble
	avroBytes // also a string, which a later version may turn it into
	avroFixed
	avroEnum
	avroArray
	avroMap
	avroUnion
	avroRecord
)

var avroKinds = map[string]avroKind{
	"null": avroNull, "boolean": avroBoolean, "int": avroInteger, "long": avroInteger, "float": avroFloat, "double": avroDouble,
	"bytes": avroBytes, "string": avroBytes, "fixed": avroFixed, "enum": avroEnum, "array": avroArray, "map": avroMap,
	"union": avroUnion, "record": avroRecord, "error": avroRecord,
}

// avroType is what it takes to walk over a value. A recursive type points to itself.
type avroType struct {
	kind avroKind
	name string // in full, of a named type

	children []*avroType    // a record's fields, a union's branches, or the one type in an array or a map
	names    []string       // of the fields, or an enum's symbols
	indexes  map[string]int // of the fields, by name and by alias
	// zeroDefaults marks the fields that are left out while they are zero, as in an event from before they were added.
	// A union is never marked, since its null is left out already. Other defaults may differ between versions.
	zeroDefaults []bool
	size         int // of a fixed

	isUUID, isDecimal bool
	scale             int
	// tagged has a union's named branches that only their names tell from another branch.
	tagged map[*avroType]bool
}

// jsonShape is the sort of JSON that a type's values are written as.
type jsonShape uint8

const (
	uniqueShape jsonShape = iota // no named type has it
	numberShape
	stringShape
	objectShape
)

func (t *avroType) shape() jsonShape {
	switch {
	case t.kind == avroInteger, t.kind == avroFloat, t.kind == avroDouble, t.isDecimal:
		return numberShape
	case t.kind == avroBytes, t.kind == avroFixed, t.kind == avroEnum:
		return stringShape
	case t.kind == avroMap, t.kind == avroRecord:
		return objectShape
	}
	return uniqueShape
}

// namedAlike returns the named branches that have the shape of another.
func namedAlike(branches []*avroType) map[*avroType]bool {
	alike := map[*avroType]bool{}
	counts := map[jsonShape]int{}
	for _, branch := range branches {
		counts[branch.shape()]++
	}
	for _, branch := range branches {
		if branch.name != "" && counts[branch.shape()] > 1 {
			alike[branch] = true
		}
	}
	return alike
}

// compileAvro takes schemas of which each may use the types of those before it, and returns the last.
func compileAvro(texts []string) (framing.Schema, error) {
	var cache avro.SchemaCache
	var parsed *avro.Schema
	for _, text := range texts {
		bare, err := withoutDefaults(text)
		if err != nil {
			return nil, err
		}
		if parsed, err = cache.Parse(bare); err != nil {
			return nil, err
		}
	}
	return avroNames{}.compile(parsed.Root(), "")
}

// withoutDefaults drops what only a reader's schema needs. Registries accept defaults that do not fit their
// types, such as "null" for null, and the parser does not.
func withoutDefaults(text string) (string, error) {
	var schema any
	if err := json.Unmarshal([]byte(text), &schema); err != nil {
		return "", err
	}
	dropDefaults(schema)
	bare, err := json.Marshal(schema)
	return string(bare), err
}

// zeroDefault is the property that stands in for a default which is zero or empty.
const zeroDefault = "seenlog.zeroDefault"

func dropDefaults(node any) {
	switch node := node.(type) {
	case []any:
		for _, child := range node {
			dropDefaults(child)
		}
	case map[string]any:
		if text, err := json.Marshal(node["default"]); err == nil && isZero(text) {
			node[zeroDefault] = true
		}
		delete(node, "default")
		for _, child := range node {
			dropDefaults(child)
		}
	}
}

// avroNames are the types that are defined so far, by their full names.
type avroNames map[string]*avroType

func fullName(namespace, name string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

func (defined avroNames) compile(node *avro.SchemaNode, namespace string) (*avroType, error) {
	kind, isDefinition := avroKinds[node.Type]
	if !isDefinition {
		for _, name := range []string{fullName(namespace, node.Type), node.Type} {
			if t := defined[name]; t != nil {
				return t, nil
			}
		}
		return nil, fmt.Errorf("the type %q is not defined", node.Type)
	}
	t := &avroType{kind: kind, names: node.Symbols, size: node.Size, scale: node.Scale}
	t.isUUID = node.LogicalType == "uuid" && kind == avroFixed && node.OkLogicalType()
	t.isDecimal = node.LogicalType == "decimal" && node.OkLogicalType()
	if kind == avroRecord || kind == avroEnum || kind == avroFixed {
		t.name = fullName(node.Namespace, node.Name)
		defined[t.name] = t
		namespace = t.name[:max(strings.LastIndexByte(t.name, '.'), 0)]
	}
	var children []avro.SchemaNode
	switch kind {
	case avroArray:
		children = append(children, *node.Items)
	case avroMap:
		children = append(children, *node.Values)
	case avroUnion:
		children = node.Branches
	case avroRecord:
		children = t.nameFields(node.Fields)
	}
	for i := range children {
		child, err := defined.compile(&children[i], namespace)
		if err != nil {
			return nil, err
		}
		t.children = append(t.children, child)
	}
	if kind == avroUnion {
		t.tagged = namedAlike(t.children)
	}
	return t, nil
}

// nameFields returns the fields' types. A field's name beats another's alias.
func (t *avroType) nameFields(fields []avro.SchemaField) (types []avro.SchemaNode) {
	t.names, t.indexes = nil, map[string]int{}
	for i, field := range fields {
		for _, alias := range field.Aliases {
			t.indexes[alias] = i
		}
	}
	for i, field := range fields {
		t.indexes[field.Name] = i
		t.names = append(t.names, field.Name)
		t.zeroDefaults = append(t.zeroDefaults, field.Props[zeroDefault] != nil && field.Type.Type != "union")
		types = append(types, field.Type)
	}
	return types
}
