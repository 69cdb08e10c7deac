// Package tether runs servers so that they end soon after the process that started them, even after
// a panic or a timeout.
package tether

import (
	"os"
	"path/filepath"
	"syscall"
)

// script runs the program that is linked beside it. It kills the program when asked to stop, and
// also removes their folder when the process that started it is gone.
const script = `#!/bin/sh
"${0%.sh}" "$@" &
server=$!
trap 'kill -9 $server; wait $server' TERM
while kill -0 $server; do
	kill -0 $PPID || { kill -9 $server; rm -rf "${0%/*}"; }
	sleep 1
done >/dev/null 2>&1 &
wait $server
`

// Script puts a script in the temporary folder dir that runs the program, and returns its path.
// SIGTERM stops both.
func Script(dir, program string) (string, error) {
	link := filepath.Join(dir, filepath.Base(program))
	if err := os.Symlink(program, link); err != nil {
		return "", err
	}
	// A child forked while the script is open would inherit it, and make it "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return link + ".sh", os.WriteFile(link+".sh", []byte(script), 0o700)
}

// Tail returns the end of a server's log.
func Tail(log string) string {
	const size = 2000
	text, err := os.ReadFile(log)
	if err != nil {
		return err.Error()
	}
	return string(text[max(0, len(text)-size):])
}
