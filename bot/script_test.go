package bot_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

const scriptFile = "apps/order"

// A script is a planner that obeys the words in the files that a change touches, of those whose path starts with scriptFile.
type script struct {
	mu       sync.Mutex
	requests []kube.Request
	active   map[string]int
	released bool
	// flux answers for the cluster after a merge. If it is nil, nothing has been applied.
	flux  func(kube.Merge) (kube.Confirmation, error)
	looks int
	// applied is what Flux has made of flagFile, and tightened is a change to the cluster that Flux knows nothing of.
	applied   string
	tightened bool
}

// flagFile breaks some orders if it reads "off".
const flagFile = "apps/flag"

// set changes the cluster.
func (s *script) set(change func(*script)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(s)
}

func (s *script) Marks(context.Context, kube.Cluster) (map[kube.Mark]bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return map[kube.Mark]bool{kube.Mark(s.applied): true}, nil
}

func (s *script) Plan(ctx context.Context, request kube.Request) (*kube.Plan, error) {
	text, err := orders(ctx, request)
	if err != nil {
		return nil, err
	}
	s.enter(request)
	defer s.leave(request)

	const owner = "Kustomization/flux-system/apps"
	cluster := kube.ClusterPlan{Name: "production", Owners: []kube.Owner{{ID: owner, Outcome: kube.Applied}}}
	change := func(name string) {
		cluster.Changes = append(cluster.Changes, kube.Change{
			Owner: owner, Action: kube.Update, Verified: "server",
			Object: kube.Object{APIVersion: "v1", Kind: "ConfigMap", Namespace: "web", Name: name},
			Fields: []kube.Field{{Path: "/data/head", Before: json.RawMessage(`""`), After: must(json.Marshal(request.Head))}},
		})
	}
	lose := func(name string) {
		cluster.Facts = append(cluster.Facts, kube.Fact{
			Kind: fact.DataDeleted, Owner: owner, Object: kube.Object{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: "web", Name: name},
		})
	}
	fail := func(line int) {
		cluster.Owners[0].Outcome = kube.Failed
		cluster.Facts = append(cluster.Facts, kube.Fact{
			Kind: fact.Refused, Owner: owner, File: scriptFile, Line: line, Detail: fmt.Sprint("no such field ", line),
			Object: kube.Object{APIVersion: "v1", Kind: "ConfigMap", Namespace: "web", Name: fmt.Sprint("broken-", line)},
		})
	}
	var applied string
	var tightened bool
	s.set(func(s *script) { applied, tightened = s.applied, s.tightened })
	for word := range strings.FieldsSeq(text) {
		switch word {
		case "needs-base":
			if flag, _ := exec.CommandContext(ctx, "git", "-C", request.Dir, "show", request.Base+":"+flagFile).Output(); string(flag) == "off" {
				fail(4)
			}
		case "needs-flux":
			if cluster.Marks = []kube.Mark{kube.Mark(applied)}; applied == "off" {
				fail(5)
			}
		case "needs-cluster":
			if tightened {
				fail(6)
			}
		case "lose", "lose-other":
			lose(word)
		case "use-secret", "use-other-secret":
			if request.WithholdNewSecretUses {
				cluster.Facts = append(cluster.Facts, kube.Fact{Kind: fact.SecretUsed, Owner: owner, Subject: "a chart", Items: []string{word}})
			} else {
				change("real-values")
			}
		case "lose-if-tightened":
			if tightened {
				lose(word)
			}
		case "hang": // until released or cancelled
			for !s.isReleased() && ctx.Err() == nil {
				time.Sleep(5 * time.Millisecond)
			}
		case "ignore-cancel":
			ctx = context.WithoutCancel(ctx)
		case "slow":
			time.Sleep(300 * time.Millisecond)
		case "pass":
			change("settings")
		case "fail":
			fail(3)
		case "huge":
			for i := range 5000 {
				change(fmt.Sprint("object-", i))
			}
			for line := range 200 {
				fail(line)
			}
		case "nothing":
			cluster.Owners = nil
		case "down": // until released
			if !s.isReleased() {
				cluster.Err, cluster.Temporary = "production does not answer", true
			}
		case "misconfigured":
			cluster.Err = "no source on production names this repository"
		case "flicker":
			if s.tries(request.Head) == 1 {
				cluster.Err, cluster.Temporary = "production does not answer", true
			}
		case "disk-full": // until released
			if !s.isReleased() {
				return nil, errors.New("merging into main: git: unable to write loose object file: No space left on device")
			}
		case "conflict":
			return nil, errors.New("the merge has a conflict in " + scriptFile)
		case "panic":
			panic("the password is hunter2")
		case "crash":
			os.Exit(3)
		}
	}
	return &kube.Plan{
		Branch: request.Branch, Base: request.Base, Head: request.Head,
		Clusters: []kube.ClusterPlan{cluster}, Inputs: []string{"apps/", "cluster/apps.yaml"},
	}, nil
}

func (s *script) Confirm(_ context.Context, merge kube.Merge) (kube.Confirmation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.looks++; s.flux == nil {
		return kube.Confirmation{Pending: []kube.OwnerStatus{{ID: merge.Plan.Owners[0].ID}}}, nil
	}
	return s.flux(merge)
}

// fluxAt has the cluster report this once its commit includes the merge.
func (s *script) fluxAt(commit string, found kube.Confirmation, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flux = func(merge kube.Merge) (kube.Confirmation, error) {
		if !merge.Includes(commit) {
			return kube.Confirmation{Pending: []kube.OwnerStatus{{ID: merge.Plan.Owners[0].ID}}}, nil
		}
		return found, err
	}
}

func (s *script) looked() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.looks
}

// orders reads the change from the mirror.
func orders(ctx context.Context, request kube.Request) (string, error) {
	git := func(args ...string) (string, error) {
		out, err := exec.CommandContext(ctx, "git", append([]string{"-C", request.Dir}, args...)...).Output()
		return string(out), err
	}
	files, err := git("diff", "--name-only", request.Base+"..."+request.Head, "--", scriptFile+"*")
	var text string
	for file := range strings.FieldsSeq(files) {
		if _, err := git("diff", "--quiet", request.Base, request.Head, "--", file); err == nil {
			continue // The base has the change already.
		}
		words, showErr := git("show", request.Head+":"+file)
		text, err = text+words+"\n", errors.Join(err, showErr)
	}
	return text, err
}

func (s *script) enter(request kube.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.active == nil {
		s.active = map[string]int{}
	}
	s.active[request.Head]++
	s.requests = append(s.requests, request)
}

// tries counts the plans of a head.
func (s *script) tries(head string) int {
	return len(slices.DeleteFunc(s.asked(), func(r kube.Request) bool { return r.Head != head }))
}

func (s *script) leave(request kube.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active[request.Head]--
}

func (s *script) running(head string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.active[head] > 0
}

func (s *script) asked() []kube.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *script) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.released = true
}

func (s *script) isReleased() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.released
}
