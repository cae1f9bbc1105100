version: "2"

run:
  build-tags: [integration]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    warn-unused: false
    presets:
      - std-error-handling # Close, Flush, Print and Remove may go unchecked
    rules:
      # Commands, test beds and benchmarks have no readers of their API docs.
      - path: ^(cmd|internal|integration|bench|examples)/
        linters: [revive]
        text: "^exported: "

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/seenlog/seenlog]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
