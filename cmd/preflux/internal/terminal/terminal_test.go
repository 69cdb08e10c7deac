package terminal

import (
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyATerminalGetsColour(t *testing.T) {
	file, err := os.Create(t.TempDir() + "/report.txt")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	if Colours(file) || Colours(&strings.Builder{}) {
		t.Error("a file or a buffer gets colour")
	}
}

func TestProgress(t *testing.T) {
	for runTime, want := range map[time.Duration]string{
		quiet / 2:        "",
		quiet + redraw/2: clearLine + "preflux: check 3/40 (1s)" + clearLine,
	} {
		synctest.Test(t, func(t *testing.T) {
			var screen strings.Builder
			progress := StartProgress(&screen)
			progress.Set("check", 3, 40)
			time.Sleep(runTime)
			progress.Stop()
			if screen.String() != want {
				t.Errorf("a run of %s shows %q, want %q", runTime, screen.String(), want)
			}
		})
	}
}

func TestInert(t *testing.T) {
	if got, want := Inert("größe\x1b[2J\r\u202e\n\tb"), "größe\ufffd[2J\ufffd\ufffd\n\tb"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
