package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

// A line is one result in the table.
type line struct {
	row, work, measured, beside, target string
	met                                 bool
}

// versus holds a time against a multiple of another.
func versus(work string, took time.Duration, rival string, rivalTook time.Duration, multiple float64) line {
	ratio := took.Seconds() / rivalTook.Seconds()
	return line{
		work:     work,
		measured: fmt.Sprintf("%s (%s)", round(took), times(ratio)),
		beside:   fmt.Sprintf("%s: %s", rival, round(rivalTook)),
		target:   "at most " + times(multiple),
		met:      ratio <= multiple,
	}
}

func times(ratio float64) string {
	if ratio <= 0.5 {
		return fmt.Sprintf("1/%.3g", 1/ratio)
	}
	return fmt.Sprintf("%.3g ×", ratio)
}

func round(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%.3g ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.3g s", d.Seconds())
}

// percentile goes by the nearest rank.
func percentile[T cmp.Ordered](samples []T, percent int) T {
	return slices.Sorted(slices.Values(samples))[(len(samples)*percent+99)/100-1]
}

func median[T cmp.Ordered](samples []T) T { return percentile(samples, 50) }

// medianOf measures n times, one after the other.
func medianOf(n int, measure func() (time.Duration, error)) (time.Duration, error) {
	samples := make([]time.Duration, n)
	for i := range samples {
		var err error
		if samples[i], err = measure(); err != nil {
			return 0, err
		}
	}
	return median(samples), nil
}

// printTable prints Markdown, and what the figures were measured on.
func printTable(lines []line, flux string) {
	fmt.Print("\n| Row | Work | preflux | Beside | Target | |\n|---|---|---|---|---|---|\n")
	for _, l := range lines {
		verdict := "missed"
		if l.met {
			verdict = "met"
		}
		fmt.Printf("| `%s` | %s | %s | %s | %s | %s |\n", l.row, l.work, l.measured, l.beside, l.target, verdict)
	}
	version, _ := exec.Command(flux, "--version").Output() // The table stands without it.
	fmt.Printf("\n%d cores of %s; %s; %s\n", runtime.NumCPU(), processor(), runtime.Version(), strings.TrimSpace(string(version)))
}

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // Other systems get the architecture alone.
	if model := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); model != nil {
		return string(model[1])
	}
	return runtime.GOARCH
}
