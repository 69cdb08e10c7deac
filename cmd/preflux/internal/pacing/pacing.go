// Package pacing sets how often garbage is collected, unless GOGC does.
//
// It imports so little that Go initialises it before most libraries. Their initialisers
// make 12 MB, and would otherwise set off three collections, a quarter of the start.
package pacing

import (
	"os"
	"runtime"
	"runtime/debug"
)

const (
	// starting holds until the first collection, which it puts off to a heap of 32 MB.
	starting = 800
	// running suits a plan, which makes much garbage and keeps little.
	running = 200
)

func init() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(starting)
		runtime.AddCleanup(new([32]byte), func(percent int) { debug.SetGCPercent(percent) }, running)
	}
}
