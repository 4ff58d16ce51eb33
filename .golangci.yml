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
    - forbidigo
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
    # What an import rule cannot say. The exclusions below say where each applies.
    forbidigo:
      analyze-types: true
      forbid:
        - { pattern: '^protocol\.(Frame|Fields?|NewRequest|NewResponse|ErrorResponse)\b', msg: the core knows no frames }
        - { pattern: '^store\.Store\.Append$', msg: the appender is the only way into the log }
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
    # Imports point one way: cmd, then internal/tools, then broker, namesrv or proxy, then
    # store, then protocol. The rest of internal lies below the servers. A rule sees only
    # direct imports, so a ban on linking a library also bans the packages that import it.
    depguard:
      rules:
        cmd:
          files: ["$all"]
          deny:
            - { pkg: github.com/goddard-mq/goddard/cmd, desc: cmd is the highest layer }
        tools:
          files: ["$all", "!${base-path}/cmd/goddard/**", "!${base-path}/internal/tools/**", "!${base-path}/conformance/**"]
          deny:
            - { pkg: github.com/goddard-mq/goddard/internal/tools, desc: the tools lie above the servers and only goddard links them }
        broker:
          files: ["${base-path}/broker/**", "!${base-path}/broker/standalone/**", "!${base-path}/broker/accounting/**", "!${base-path}/broker/controllers_test.go", "!${base-path}/broker/dledgerrig_test.go", "!${base-path}/broker/survival/**", "!${base-path}/broker/proxied/**", "!${base-path}/broker/proxyaccess/**"]
          deny:
            - { pkg: github.com/goddard-mq/goddard/namesrv, desc: only standalone and the layers above it see both servers }
        core:
          files: ["${base-path}/broker/internal/core/**"]
          deny:
            - { pkg: net$, desc: the core knows no connections }
            - { pkg: github.com/goddard-mq/goddard/protocol/remoting, desc: the core knows no connections }
            - { pkg: github.com/goddard-mq/goddard/protocol/header, desc: headers are a front end's to decode }
            - { pkg: github.com/goddard-mq/goddard/protocol/fastjson, desc: bodies are a front end's to decode }
            - { pkg: github.com/goddard-mq/goddard/broker/internal/role, desc: the core declares what it needs of the role }
            - { pkg: github.com/goddard-mq/goddard/broker/internal/ha, desc: the core declares what it needs of the role }
            - { pkg: github.com/goddard-mq/goddard/broker/internal/cluster, desc: the core declares what it needs of other servers }
            - { pkg: github.com/goddard-mq/goddard/broker/internal/registrar, desc: the core declares what it needs of other servers }
        broker-parts:
          files: ["${base-path}/broker/internal/**", "!${base-path}/broker/internal/remotingapi/**", "!${base-path}/broker/internal/proxyapi/**"]
          deny:
            - { pkg: github.com/goddard-mq/goddard/broker/internal/core, desc: the parts lie below the core }
            - { pkg: github.com/goddard-mq/goddard/broker/internal/remotingapi, desc: only the wiring knows a front end }
            - { pkg: github.com/goddard-mq/goddard/broker/internal/proxyapi, desc: only the wiring knows a front end }
        front-ends:
          files: ["${base-path}/broker/internal/remotingapi/**", "${base-path}/broker/internal/proxyapi/**"]
          deny:
            - { pkg: github.com/goddard-mq/goddard/broker/internal/appender, desc: a front end works through the core }
            - { pkg: github.com/goddard-mq/goddard/broker/internal/role, desc: a front end works through the core }
            - { pkg: github.com/goddard-mq/goddard/broker/internal/topics, desc: a front end works through the core }
            - { pkg: github.com/goddard-mq/goddard/broker/internal/groups, desc: a front end works through the core }
            - { pkg: github.com/goddard-mq/goddard/broker/internal/progress, desc: a front end works through the core }
        namesrv:
          files: ["${base-path}/namesrv/**"]
          deny:
            - { pkg: github.com/goddard-mq/goddard/broker, desc: only standalone and the layers above it see both servers }
            - { pkg: github.com/goddard-mq/goddard/proxy, desc: only standalone and the layers above it see both servers }
        proxy:
          files: ["${base-path}/proxy/**"]
          deny:
            - { pkg: github.com/goddard-mq/goddard/broker, desc: the proxy declares its backend and imports no server }
            - { pkg: github.com/goddard-mq/goddard/namesrv, desc: the proxy declares its backend and imports no server }
        below-the-servers:
          files: ["${base-path}/store/**", "${base-path}/internal/**", "!${base-path}/internal/tools/**"]
          deny:
            - { pkg: github.com/goddard-mq/goddard/broker, desc: the servers import this package }
            - { pkg: github.com/goddard-mq/goddard/namesrv, desc: the servers import this package }
            - { pkg: github.com/goddard-mq/goddard/proxy, desc: the servers import this package }
        protocol:
          files: ["${base-path}/protocol/**", "!$test"]
          deny:
            - { pkg: github.com/goddard-mq/goddard/store, desc: protocol is the lowest layer }
            - { pkg: github.com/goddard-mq/goddard/broker, desc: protocol is the lowest layer }
            - { pkg: github.com/goddard-mq/goddard/namesrv, desc: protocol is the lowest layer }
            - { pkg: github.com/goddard-mq/goddard/proxy, desc: protocol is the lowest layer }
            - { pkg: github.com/goddard-mq/goddard/internal, desc: protocol is the lowest layer }
        shipped:
          files: ["$all", "!$test", "!${base-path}/conformance/**"]
          deny:
            - { pkg: github.com/goddard-mq/goddard/conformance, desc: nothing that ships imports the suite }
        cmd-tests:
          files: ["${base-path}/cmd/**"]
          deny:
            - { pkg: github.com/goddard-mq/goddard/conformance, desc: tests of the built programs belong in conformance/checks/programs }
        conformance:
          files: ["${base-path}/conformance/**"]
          deny:
            - { pkg: github.com/goddard-mq/goddard/broker$, desc: reach the servers through standalone }
            - { pkg: github.com/goddard-mq/goddard/namesrv, desc: reach the servers through standalone }
        gopacket:
          files: ["$all", "!${base-path}/internal/tools/pcap/**"]
          deny:
            - { pkg: github.com/google/gopacket, desc: only the pcap tools read and write packets }
        testcontainers:
          files: ["$all", "!${base-path}/conformance/**"]
          deny:
            - { pkg: github.com/testcontainers, desc: only conformance uses containers }
        rocketmq-client:
          files: ["$all", "!$test", "!${base-path}/conformance/**", "!${base-path}/docs/**"]
          deny:
            - { pkg: github.com/apache/rocketmq-client, desc: nothing that ships links a RocketMQ client }
        mmap:
          files: ["$all", "!${base-path}/store/vfs/**"]
          deny:
            - { pkg: github.com/edsrzf/mmap-go, desc: map files through store/vfs }
  exclusions:
    rules:
      - { linters: [forbidigo], text: the core knows no frames, path-except: ^broker/internal/core/ }
      - { linters: [forbidigo], text: the only way into the log, path-except: ^broker/ }
      - { linters: [forbidigo], text: the only way into the log, path: ^broker/internal/appender/ }
      - { linters: [forbidigo], path: _test\.go$ }

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
