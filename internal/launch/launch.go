// Package launch owns what mqnamesrv, mqbroker, mqcontroller and mqproxy do around their
// servers: Java's flags, exit codes and boot lines, and the stop on a signal.
package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/logging"
	"github.com/goddard-mq/goddard/internal/version"
)

// Java's exit codes.
const (
	exitUsage      = 1
	exitProxy      = 1   // any failure of a proxy to start
	exitSignal     = 128 // plus the signal's number, after a clean stop
	exitTwoModes   = 252 // controller mode together with DLedger
	exitCannotLoad = 253 // also a bad name server address or slave id
	exitFailure    = 255
)

// A Process is what the operating system gives a program.
type Process struct {
	Args           []string // without the program's name
	Getenv         func(string) string
	Stdout, Stderr io.Writer
	Stop           <-chan os.Signal
}

// Current returns this process, and takes over the signals that stop a JVM. One
// that arrives during the start waits for it, and a repeat only hurries the stop.
// It also sets the process's time zone, so call it first.
func Current() Process {
	if zone, _ := conf.TimeZone(os.Getenv); zone != nil { // loading the settings reports a bad one
		time.Local = zone
	}
	// A server must outlive whatever reads its log.
	signal.Ignore(syscall.SIGPIPE)
	stop := make(chan os.Signal, 1)
	for _, s := range []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP} {
		// Notify would undo nohup.
		if !signal.Ignored(s) {
			signal.Notify(stop, s)
		}
	}
	return Process{Args: os.Args[1:], Getenv: os.Getenv, Stdout: os.Stdout, Stderr: os.Stderr, Stop: stop}
}

// Logger returns the log, on standard error, at the level and in the form that the environment sets.
func (p Process) Logger() (*slog.Logger, error) {
	settings, err := logging.FromEnvironment(p.Getenv)
	if err != nil {
		return nil, err
	}
	return settings.Logger(p.Stderr), nil
}

// Complain prints each line of err on standard error, after the program's name.
func (p Process) Complain(program string, err error) {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintf(p.Stderr, "%s: %s\n", program, logging.Printable(line))
	}
}

// A Server is a running name server, broker, controller or proxy.
type Server interface {
	Addr() string
	Close() error
}

// A program is one run of a server's program.
type program struct {
	Process
	name    string
	options []option
	flags   flags
	log     *slog.Logger
	// file takes what goes to the standard streams and not through log. Without a log file it discards.
	file *slog.Logger
}

// run handles the command line, and unless that settles it, calls main.
func (p *program) run(main func() int) int {
	var err error
	if p.flags, err = parseFlags(p.options, p.Args); err != nil {
		p.Complain(p.name, err)
		fmt.Fprint(p.Stderr, usage(p.name, p.options))
		return exitUsage
	}
	if p.flags.has("h") {
		fmt.Fprint(p.Stdout, usage(p.name, p.options))
		return 0
	}
	if p.flags.has("V") {
		fmt.Fprintln(p.Stdout, p.name, version.String())
		return 0
	}
	sinks, err := p.openLog()
	if err != nil {
		p.Complain(p.name, err)
		return exitFailure
	}
	defer sinks.Close()
	p.log, p.file = sinks.Log, sinks.File
	for _, arg := range p.flags.ignored {
		p.log.Warn("an argument has no effect, as on Java; settings belong in the config file", "argument", arg)
	}
	if !p.onlyPrints() {
		p.limitHeap()
		defer p.paceCollector()()
		defer p.writePIDFile(p.role())()
	}
	return main()
}

func (p *program) onlyPrints() bool { return p.flags.has("p") || p.flags.has("m") }

// role is "broker" for mqbroker.
func (p *program) role() string { return strings.TrimPrefix(p.name, "mq") }

// openLog names the file as Java does: mqbroker writes broker.log.
func (p *program) openLog() (*logging.Sinks, error) {
	settings, err := logging.FromEnvironment(p.Getenv)
	if err != nil {
		return nil, err
	}
	name := p.role() + ".log"
	if p.onlyPrints() { // a running server may have the file
		settings.Dir, settings.Stderr = "", true
	} else if settings.Dir == "" && p.scripted() {
		asJava := settings
		if asJava.Dir = p.javaLogDir(); p.Getenv("GODDARD_LOG_FILE_FORMAT") == "" {
			asJava.FileFormat = logging.Java
		}
		sinks, err := asJava.Open(p.Stderr, name)
		if err == nil {
			return sinks, nil
		}
		// Nobody asked for this file, and Java too runs on without it.
		settings.Logger(p.Stderr).Warn("the log goes only to standard error", "cause", errors.Unwrap(err))
	}
	return settings.Open(p.Stderr, name)
}

func (p *program) fail(code int, err error) int {
	p.Complain(p.name, err)
	p.file.Error("exiting", "code", code, "error", err)
	return code
}

func (p *program) sources() conf.Sources {
	return conf.Sources{Getenv: p.Getenv, File: p.flags.values["c"], NamesrvAddr: p.flags.values["n"]}
}

// announce logs what loading the settings showed, and returns 0 if they are usable.
func (p *program) announce(report *conf.Report, err error) int {
	p.logNotes(report)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, conf.ErrNamesrvAddr), errors.Is(err, conf.ErrSlaveID):
		return p.fail(exitCannotLoad, err)
	case errors.Is(err, conf.ErrControllerAndDLedger):
		return p.fail(exitTwoModes, err)
	}
	return p.fail(exitFailure, err)
}

func (p *program) logNotes(report *conf.Report) {
	for _, note := range report.Notes {
		var attrs []slog.Attr
		if note.Where != "" {
			attrs = append(attrs, slog.String("at", note.Where))
		}
		p.log.LogAttrs(context.Background(), note.Level, note.Text, attrs...)
	}
}

func (p *program) print(listing string) int {
	if _, err := io.WriteString(p.Stdout, listing); err != nil {
		return p.fail(exitFailure, err)
	}
	return 0
}

// serve prints the line that scripts wait for, and runs until a signal.
func (p *program) serve(s Server, bootLines ...string) int {
	for _, line := range bootLines {
		p.boot(line)
	}
	return p.stop(s, <-p.Stop)
}

func (p *program) boot(line string) {
	p.file.Info(line)
	fmt.Fprintln(p.Stdout, logging.Printable(line))
}

func (p *program) stop(s Server, cause os.Signal) int {
	p.log.Info("stopping", "signal", cause.String())
	if err := p.close(s); err != nil {
		return p.fail(exitFailure, fmt.Errorf("the stop was not clean: %w", err))
	}
	p.log.Info("stopped")
	number, _ := cause.(syscall.Signal)
	return exitSignal + int(number)
}

// close passes a second signal on to a server whose stop may wait for its clients.
func (p *program) close(s Server) error {
	closed := make(chan error, 1)
	go func() { closed <- s.Close() }()
	select {
	case err := <-closed:
		return err
	case <-p.Stop:
	}
	if patient, ok := s.(interface{ Hurry() }); ok {
		patient.Hurry()
	}
	return <-closed
}
