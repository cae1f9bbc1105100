// Package layout holds one test: that imports follow the layers of docs/architecture.md.
package layout
