package protocol

import (
	"errors"
	"fmt"
)

// Error is a response that reports a failure.
type Error struct {
	Code   Code
	Remark string
}

// Errorf returns an *Error with a formatted remark.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Remark: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Code.ResponseName() + ": " + e.Remark }

// Err returns nil for a response of Success, and otherwise an *Error.
func (f *Frame) Err() error {
	if f.Code == Success {
		return nil
	}
	return &Error{Code: f.Code, Remark: string(f.Remark)}
}

// maxRemark keeps a reply small when its remark quotes what a peer sent.
const maxRemark = 2048

// ErrorResponse returns the response that reports err: its own code if it is an
// *Error, and otherwise SystemError, which is what Java gives for an exception.
func ErrorResponse(err error) *Frame {
	failure, ok := errors.AsType[*Error](err)
	if !ok {
		failure = &Error{Code: SystemError, Remark: err.Error()}
	}
	f := NewResponse(failure.Code, nil, nil)
	f.Remark = fmt.Appendf(nil, "%.*s", maxRemark, failure.Remark)
	return f
}

// Annotate puts context before an error's text, keeping its response code.
func Annotate(err error, context string) error {
	if failure, ok := errors.AsType[*Error](err); ok {
		return &Error{Code: failure.Code, Remark: context + ": " + failure.Remark}
	}
	return fmt.Errorf("%s: %w", context, err)
}
