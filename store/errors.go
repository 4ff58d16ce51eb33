package store

import (
	"errors"

	"github.com/goddard-mq/goddard/store/vfs"
)

// Errors to test for with errors.Is.
var (
	// ErrLocked means that another process has the store open.
	ErrLocked = vfs.ErrLocked
	// ErrFull means that the disk had no room. A later call may succeed.
	ErrFull = errors.New("the disk is full")
	// ErrInvalid means that a record, a name or an offset is one that the store can never take.
	ErrInvalid = errors.New("invalid for the store")
	// ErrFailed means that a sync failed. The store takes no writes until it is opened again.
	ErrFailed = errors.New("the store stopped writing after a disk failure")
	// ErrInDoubt comes with the cause of an append that failed. A restart may find some of its records.
	ErrInDoubt = errors.New("a failed write could not be erased")
	// ErrDamaged means that a file does not hold what was written to it.
	ErrDamaged = errors.New("the store is damaged")
	// ErrTimeout means that a condition was not met in time. The records stay appended.
	ErrTimeout = errors.New("timed out waiting for the log")
	// ErrTruncated means that the awaited records were cut from the log.
	ErrTruncated = errors.New("the log was cut back")
	// ErrFollowing means that the log is a copy of another, and takes only raw appends.
	ErrFollowing = errors.New("this broker is not the master")
	// ErrDeleted means that a topic was deleted after a batch was made: see Batch.Expect.
	ErrDeleted = errors.New("a topic has just been deleted")
	// ErrCold means that a resident-only read would have had to wait for the disk.
	ErrCold = errors.New("the data is not in memory")
	// ErrNotFound means that no visible record is at the place asked for.
	ErrNotFound = errors.New("no such record")
	// ErrGone means that Records have left the log since they were found.
	ErrGone = errors.New("the records are no longer in the log")
	// ErrOtherLog means that the log which the settings name is not the one that the store's queues belong to.
	ErrOtherLog = errors.New("this is not the store that the settings describe")
	// ErrClosed means that Close was called.
	ErrClosed = errors.New("the store is closed")
)
