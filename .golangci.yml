version: "2"

run:
  tests: true
  build-tags: [fidelity]

linters:
  default: none
  enable:
    - errcheck
    - errorlint
    - govet
    - ineffassign
    - revive
    - staticcheck
    - unconvert
    - unused
  exclusions:
    presets:
      - std-error-handling # Close, Flush, printing and the removal of temporary files

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
