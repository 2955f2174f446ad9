version: "2"
run:
  build-tags: [node]
  timeout: 30m
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, intrange, misspell, nilnesserr, unconvert, unparam, usestdlibvars, wastedassign]
  settings:
    staticcheck:
      # The usual checks, and comments on packages and exports. QF1008 would shorten it.Key.String() to it.String().
      checks: [all, -QF1008]
formatters:
  enable: [gofmt]
