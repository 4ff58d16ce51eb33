version: "2"

run:
  build-tags: [conformance, twins]
  timeout: 10m
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
        - name: error-naming
        - name: error-return
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-naming
    # Imports point one way: cmd, then broker or namesrv, then store, then protocol.
    depguard:
      rules:
        protocol:
          files: ["${base-path}/protocol/**", "!$test"]
          deny:
            - { pkg: github.com/goddard-mq/goddard/store, desc: protocol is the lowest layer }
            - { pkg: github.com/goddard-mq/goddard/broker, desc: protocol is the lowest layer }
            - { pkg: github.com/goddard-mq/goddard/namesrv, desc: protocol is the lowest layer }
            - { pkg: github.com/goddard-mq/goddard/internal, desc: protocol is the lowest layer }
        below-the-servers:
          files: ["${base-path}/store/**", "${base-path}/internal/**", "!${base-path}/internal/tools/**"]
          deny:
            - { pkg: github.com/goddard-mq/goddard/broker, desc: the servers import this package }
            - { pkg: github.com/goddard-mq/goddard/namesrv, desc: the servers import this package }
        broker:
          files: ["${base-path}/broker/**", "!${base-path}/broker/standalone/**"]
          deny:
            - { pkg: github.com/goddard-mq/goddard/namesrv, desc: only standalone and cmd see both servers }
        namesrv:
          files: ["${base-path}/namesrv/**"]
          deny:
            - { pkg: github.com/goddard-mq/goddard/broker, desc: only standalone and cmd see both servers }
        conformance:
          files: ["${base-path}/conformance/**"]
          deny:
            - { pkg: github.com/goddard-mq/goddard/broker$, desc: reach the servers through standalone }
            - { pkg: github.com/goddard-mq/goddard/namesrv, desc: reach the servers through standalone }
        test-tools:
          files: ["$all", "!${base-path}/conformance/**", "!${base-path}/internal/tools/pcap/**"]
          deny:
            - { pkg: github.com/testcontainers, desc: only conformance uses containers }
            - { pkg: github.com/google/gopacket, desc: only conformance reads captures }
        servers:
          files: ["$all", "!$test", "!${base-path}/conformance/**", "!${base-path}/cmd/goddard/**", "!${base-path}/docs/**"]
          deny:
            - { pkg: github.com/apache/rocketmq-client-go, desc: the servers do not link the Go client }
            - { pkg: github.com/goddard-mq/goddard/conformance, desc: the servers do not link the suite }
        mmap:
          files: ["$all", "!${base-path}/store/vfs/**"]
          deny:
            - { pkg: github.com/edsrzf/mmap-go, desc: map files through store/vfs }

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
