version: "2"
run:
  build-tags: [integration]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, intrange, nolintlint, revive, unconvert, unparam, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
  settings:
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: error-strings
        - name: error-return
        - name: context-as-argument
        - name: indent-error-flow
        - name: var-naming
    depguard:
      # The import table of docs/architecture.md. The longest prefix that matches decides.
      rules:
        abi:
          files: ["**/abi/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
        guest-sdk:
          files: ["**/guest-sdk/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/sluice-rules/sluice/guest-sdk
        contract-tests:
          files: ["**/abi/**", "**/guest-sdk/**"]
          list-mode: lax
          deny:
            - {pkg: github.com/sluice-rules/sluice, desc: the contract and its SDKs know no host}
          allow:
            - github.com/sluice-rules/sluice/abi
            - github.com/sluice-rules/sluice/guest-sdk
        codecs:
          files: ["**/codecs/**"]
          list-mode: lax
          deny:
            - {pkg: github.com/sluice-rules/sluice, desc: codecs know no rules and no transport}
          allow:
            - github.com/sluice-rules/sluice/codecs
        host:
          files: ["**/host/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/sluice-rules/sluice, desc: the host knows no wire format and no transport}
          allow:
            - github.com/sluice-rules/sluice/abi
            - github.com/sluice-rules/sluice/codecs/human
            - github.com/sluice-rules/sluice/codecs/json$ # for fields that hold JSON as text
            - github.com/sluice-rules/sluice/codecs/jsontext # for outputs
            - github.com/sluice-rules/sluice/host
        pipeline:
          files: ["**/pipeline/**"]
          list-mode: lax
          deny:
            - {pkg: github.com/sluice-rules/sluice/cmd, desc: commands sit above the pipeline}
        runner:
          files: ["**/pipeline/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/sluice-rules/sluice, desc: the runner knows its sources and sinks only as interfaces}
          allow:
            - github.com/sluice-rules/sluice/codecs$
            - github.com/sluice-rules/sluice/codecs/human
            - github.com/sluice-rules/sluice/codecs/json$ # for kept paths that lead through arrays
            - github.com/sluice-rules/sluice/codecs/jsontext
            - github.com/sluice-rules/sluice/pipeline/internal
            - github.com/sluice-rules/sluice/host
        sources-and-sinks:
          files: ["**/pipeline/input/**", "**/pipeline/output/**", "**/pipeline/kafka/**", "**/pipeline/storage/**", "**/pipeline/settings/**", "**/pipeline/internal/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/sluice-rules/sluice/pipeline/, desc: sources and sinks sit below the commands}
          allow:
            - github.com/sluice-rules/sluice/pipeline/input
            - github.com/sluice-rules/sluice/pipeline/internal
            - github.com/sluice-rules/sluice/pipeline/output
            - github.com/sluice-rules/sluice/pipeline/settings
            - github.com/sluice-rules/sluice/pipeline/storage
        below-the-server:
          files: ["**/pipeline/**", "!**/pipeline/server/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/sluice-rules/sluice/pipeline/server, desc: the server sits on top of the pipeline}
        # Flags and printing only: no runner, codec, Arrow or client library.
        cmd:
          files: ["**/cmd/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/sluice-rules/sluice/cmd/sluice/internal/
            - github.com/sluice-rules/sluice/host$
            - github.com/sluice-rules/sluice/pipeline/
            - github.com/schollz/progressbar/v3
            - github.com/urfave/cli/v2
            - go.yaml.in/yaml/v3
            - golang.org/x/term
formatters:
  enable: [gofmt]
