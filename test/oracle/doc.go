// Package oracle tests the promise by its outcomes, and knows none of the prune rules.
//
// A history is a simulated cluster, an operator who edits the files, and the real daemon between
// them. Its seed determines it. To read one:
//
//	go test ./test/oracle -run TestHistories -v -oracle.seed 17 -oracle.count 1
package oracle
