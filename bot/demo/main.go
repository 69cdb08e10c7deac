// Demo shows preflux at work: the real `preflux serve`, between a real API
// server and a stand-in for GitHub. Run it with `make demo`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/preflux/preflux/bot/githubtest"
	"github.com/preflux/preflux/kube/kubetest"
)

const patience = 5 * time.Minute

func main() {
	program := flag.String("preflux", filepath.Join(kubetest.Root(), "bin", "preflux"), "the `program` to run")
	page := flag.String("page", filepath.Join(kubetest.Root(), "bin", "report.html"), "the `file` in which to save the report's page")
	flag.Parse()
	if err := run(*program, *page); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(program, page string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	step("Starting an API server, a stand-in for GitHub, and preflux serve")
	var s stage
	defer s.strike()
	if err := s.build(ctx, program); err != nil {
		return err
	}
	if err := s.play(ctx, page); err != nil {
		return fmt.Errorf("%w\npreflux logged:\n%s", err, s.log())
	}
	step("Done; cleaning up")
	return nil
}

func (s *stage) play(ctx context.Context, page string) error {
	const branch, author = "bump-shop", "dev"
	s.repo.Grant(author, "write")

	step("Opening a pull request: a new image, a new Secret, and a setting that holds a password")
	if err := s.push(branch, "change"); err != nil {
		return err
	}
	pull, err := s.repo.Open(branch, author)
	if err != nil {
		return err
	}
	run, err := s.check(ctx, pull, 0, "success")
	if err != nil {
		return err
	}
	printComments(pull)
	if err := savePage(ctx, run.Details, page); err != nil {
		return err
	}

	step("Pushing a commit that the API server will refuse")
	if err := s.push(branch, "broken"); err != nil {
		return err
	}
	if run, err = s.check(ctx, pull, run.ID, "failure"); err != nil {
		return err
	}
	printComments(pull)

	step("Commenting /recheck")
	pull.Comment(author, "/recheck")
	if run, err = s.check(ctx, pull, run.ID, "failure"); err != nil {
		return err
	}

	step("Taking that commit back")
	if _, err := s.repo.Push(branch, map[string]string{"apps/service.yaml": s.files["main/apps/service.yaml"]}); err != nil {
		return err
	}
	if _, err := s.check(ctx, pull, run.ID, "success"); err != nil {
		return err
	}
	step("Merging. No controller runs here, so the demo applies the merge in Flux's place")
	if err := s.merge(ctx, pull); err != nil {
		return err
	}
	return s.wait(ctx, author)
}

// wait shows a check that waits for a person, and its end.
func (s *stage) wait(ctx context.Context, author string) error {
	const branch, reviewer = "drop-uploads", "ana"
	s.repo.Grant(reviewer, "write")

	step("Opening a second pull request, which deletes a volume claim")
	if _, err := s.repo.Push(branch, map[string]string{"apps/uploads.yaml": ""}); err != nil {
		return err
	}
	pull, err := s.repo.Open(branch, author)
	if err != nil {
		return err
	}
	run, err := s.check(ctx, pull, 0, "action_required")
	if err != nil {
		return err
	}
	printComments(pull)

	step("Commenting /preflux accept")
	pull.Comment(reviewer, "/preflux accept")
	if _, err := s.check(ctx, pull, run.ID, "success"); err != nil {
		return err
	}
	printComments(pull)
	return nil
}

// merge merges the pull request, applies it, and prints what the comment then gains.
func (s *stage) merge(ctx context.Context, pull *githubtest.Pull) error {
	comment := func() string { return pull.Comments(githubtest.BotLogin)[0].Body }
	before := comment()
	commit, err := pull.Merge("squash", time.Now())
	if err != nil {
		return err
	}
	if err := errors.Join(s.hub.Deliver(ctx), s.applyChange(ctx, commit)); err != nil {
		return err
	}
	if err := s.hub.Until(ctx, func() bool { return comment() != before }); err != nil {
		return err
	}
	gained := strings.TrimLeft(strings.TrimPrefix(comment(), strings.TrimSpace(before)), "\n-")
	fmt.Print("The comment gains a line:\n\n  │ ", gained)
	if !strings.Contains(gained, "as planned") {
		return errors.New("the merge should have been applied as planned")
	}
	return nil
}

// check delivers the webhooks that wait, and prints the next finished run.
func (s *stage) check(ctx context.Context, pull *githubtest.Pull, after int64, want string) (githubtest.CheckRun, error) {
	start := time.Now()
	if err := s.hub.Deliver(ctx); err != nil {
		return githubtest.CheckRun{}, err
	}
	run, err := s.repo.Await(ctx, pull.Head(), after)
	if err != nil {
		return run, err
	}
	fmt.Printf("Check %q on %.7s, %.1f s after the webhook: %s (%s)\n", run.Name, run.Head, time.Since(start).Seconds(), run.Conclusion, run.Title)
	for _, a := range run.Annotations {
		message, _, _ := strings.Cut(a.GetMessage(), "\n")
		fmt.Printf("  %s:%d: %s: %s\n", a.GetPath(), a.GetStartLine(), a.GetAnnotationLevel(), message)
	}
	if run.Conclusion != want {
		return run, fmt.Errorf("the check should have ended in %s:\n%s", want, run.Summary)
	}
	return run, nil
}

// savePage keeps the page that a check links to, since the link ends with the demo.
func savePage(ctx context.Context, address, file string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("the report's page answers %s", resp.Status)
	}
	page, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	fmt.Printf("\nThe comment links to the full report. Open %s to see it.\n", file)
	return errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, page, 0o644))
}

func printComments(pull *githubtest.Pull) {
	for _, comment := range pull.Comments(githubtest.BotLogin) {
		fmt.Printf("\nComment %d, as Markdown:\n\n", comment.ID)
		for line := range strings.Lines(comment.Body) {
			fmt.Print("  │ ", line)
		}
	}
}

func step(what string) { fmt.Printf("\n━━ %s\n\n", what) }
