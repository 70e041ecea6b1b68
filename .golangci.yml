version: "2"

run:
  allow-serial-runners: true
  build-tags: [hosts]

linters:
  default: standard
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - fatcontext
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - gosec
    - importas
    - intrange
    - loggercheck
    - makezero
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - noctx
    - nolintlint
    - nosprintfhostport
    - predeclared
    - reassign
    - revive
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        everywhere:
          deny:
            - pkg: github.com/pkg/errors
              desc: use the standard errors package
            - pkg: github.com/Azure/go-autorest/autorest/adal
              desc: ADAL is out of support; use azidentity
        simulator:
          files: ["**/internal/azsim/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/lazuli-k8s/lazuli/internal/azsim
          deny:
            - pkg: github.com/lazuli-k8s/lazuli
              desc: the simulator shares no code with the provider, so that it can disagree with it
        oracle:
          files: ["**/internal/invariant/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/lazuli-k8s/lazuli/internal/azsim
          deny:
            - pkg: github.com/lazuli-k8s/lazuli
              desc: the invariants share no code with the provider, so that they can disagree with it
        product:
          files:
            - "!$test"
            - "!**/cmd/azsim/**"
            - "!**/hack/**"
            - "!**/internal/azsim/**"
            - "!**/internal/invariant/**"
            - "!**/internal/testbed/**"
          deny:
            - pkg: github.com/lazuli-k8s/lazuli/internal/invariant
              desc: the invariants are for tests and tools
            - pkg: github.com/lazuli-k8s/lazuli/internal/azsim
              desc: the simulator is for tests and tools
            - pkg: github.com/lazuli-k8s/lazuli/internal/testbed
              desc: the test bed is for tests and tools
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 30
    gosec:
      excludes:
        - G104 # errcheck covers unchecked errors
        - G115 # flags every narrowing conversion, including those of validated ports
        - G304 # reading a file that the operator names is the job
        - G404 # jitter and simulation need no cryptographic randomness
    importas:
      alias:
        - { pkg: k8s.io/apimachinery/pkg/apis/meta/v1, alias: metav1 }
        - { pkg: k8s.io/apimachinery/pkg/api/errors, alias: apierrors }
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,testing.TB"
        - name: context-keys-type
        - name: dot-imports
        - name: early-return
        - name: error-naming
        - name: error-return
        - name: error-strings
        - name: errorf
        - name: exported
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unexported-return
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming
  exclusions:
    presets:
      - std-error-handling
    rules:
      # Tests hold made-up credentials and run the programs that they build.
      - path: _test\.go
        linters: [gosec]
      # Starting programs is the test bed's job.
      - path: ^internal/testbed/
        linters: [gosec]
        text: G204|G702

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/lazuli-k8s/lazuli

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
