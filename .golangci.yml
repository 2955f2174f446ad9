version: "2"
run:
  build-tags: [node]
  timeout: 30m
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, intrange, misspell, nilnesserr, unconvert, unparam, usestdlibvars, wastedassign]
  settings:
    staticcheck:
      # The usual checks, and comments on packages and exports. QF1008 would shorten it.Key.String() to it.String().
      checks: [all, -QF1008]
    # The layers of docs/architecture.md. Each pure package may import only pure ones, so none does I/O even indirectly.
    depguard:
      rules:
        pure:
          list-mode: lax
          files:
            - "**/internal/plan/**"
            - "**/internal/desired/manifest/**"
            - "**/internal/object/**"
            - "**/internal/stored/**"
            - "**/internal/parallel/**"
            - "**/internal/schema/**"
            - "**/internal/secret/**"
            - "**/internal/text/**"
            - "**/internal/tree/**"
            - "!$test"
          allow:
            - github.com/addonmanager/addon-manager/internal/plan
            - github.com/addonmanager/addon-manager/internal/desired/manifest
            - github.com/addonmanager/addon-manager/internal/object
            - github.com/addonmanager/addon-manager/internal/stored
            - github.com/addonmanager/addon-manager/internal/parallel
            - github.com/addonmanager/addon-manager/internal/schema
            - github.com/addonmanager/addon-manager/internal/secret
            - github.com/addonmanager/addon-manager/internal/text
            - github.com/addonmanager/addon-manager/internal/tree
            - github.com/addonmanager/addon-manager/pkg/report
            - net/url
          deny:
            - {pkg: github.com/addonmanager/addon-manager, desc: the planner and all that it imports do no I/O}
            - {pkg: os, desc: no I/O here}
            - {pkg: io/fs, desc: no I/O here}
            - {pkg: path/filepath, desc: no I/O here}
            - {pkg: syscall, desc: no I/O here}
            - {pkg: net, desc: no I/O here}
            - {pkg: log, desc: no I/O here}
            - {pkg: context, desc: no I/O here}
            - {pkg: k8s.io/client-go/rest, desc: no I/O here}
        report:
          list-mode: strict
          files: ["**/pkg/report/**", "!$test"]
          allow: [$gostd]
        desired:
          list-mode: lax
          files: ["**/internal/desired/**", "!$test"]
          deny:
            - {pkg: github.com/addonmanager/addon-manager/internal/cluster, desc: files are read with no cluster}
            - {pkg: github.com/addonmanager/addon-manager/internal/plan, desc: files come before the plan}
        cluster:
          list-mode: lax
          files: ["**/internal/cluster/**", "!**/test/**", "!$test"]
          allow: [github.com/addonmanager/addon-manager/internal/desired/manifest]
          deny:
            - {pkg: github.com/addonmanager/addon-manager/internal/desired, desc: the cluster layer reads no files}
            - {pkg: github.com/addonmanager/addon-manager/internal/output, desc: the cluster layer shows nothing}
            - {pkg: github.com/addonmanager/addon-manager/internal/plan$, desc: the cluster layer decides nothing}
            - {pkg: github.com/addonmanager/addon-manager/internal/plan/prune, desc: the cluster layer decides nothing}
        engine:
          list-mode: lax
          files: ["**/internal/engine/**", "!$test"]
          deny:
            - {pkg: github.com/addonmanager/addon-manager/internal/cluster$, desc: the engine takes interfaces}
            - {pkg: github.com/addonmanager/addon-manager/internal/cluster/cache, desc: the engine takes interfaces}
            - {pkg: github.com/addonmanager/addon-manager/internal/cluster/execute, desc: the engine takes interfaces}
            - {pkg: github.com/addonmanager/addon-manager/internal/cluster/observe, desc: the engine takes interfaces}
            - {pkg: k8s.io/client-go, desc: the engine takes interfaces}
        validate:
          list-mode: lax
          files: ["**/internal/validate/**", "!$test"]
          deny:
            - {pkg: github.com/addonmanager/addon-manager/internal/cluster, desc: validate needs no cluster}
        internal:
          list-mode: lax
          files: ["**/internal/**", "!**/test/**", "!$test"]
          deny:
            - {pkg: github.com/addonmanager/addon-manager/pkg/reconcile, desc: it is the front on these packages}
formatters:
  enable: [gofmt]
