// Package survival holds only tests. The main one reads the table "What each mode survives" from
// docs/high-availability.md, puts a broker group in each mode through each fault, and
// fails unless the cell says what happened.
package survival
