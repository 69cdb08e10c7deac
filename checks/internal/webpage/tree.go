package webpage

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/preflux/preflux/checks/internal/layout"
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/kube"
)

// openObjects is the number of objects up to which the tree starts unfolded.
const openObjects = 40

// A tree has the changes by cluster, owner and object.
type tree struct {
	Clusters []cluster
	// Actions counts the objects of each action that occurs, and Objects all of them.
	Actions []tally
	Objects int
	Open    bool

	result *result.Result
	// targets has the places of each object and owner by its id, and uses counts how often each anchor was wanted.
	targets map[string][]target
	uses    map[string]int
}

// A target is where an object or an owner is shown for one cluster.
type target struct{ cluster, anchor string }

type tally struct {
	Action kube.Action
	Count  prose.Words
}

type cluster struct {
	Anchor, Name string
	Owners       []owner
}

type owner struct {
	Anchor, Kind, Name string
	// Outcome is empty if the owner is applied.
	Outcome kube.Outcome
	Release string
	Hooks   []string
	Objects []object
}

type object struct {
	Anchor, Kind, Name string
	Action             kube.Action
	Tags               []prose.Words
	// Cluster is set if the page has several, and Remote for an object that is applied through a kubeconfig.
	Cluster, Remote string
	// Place is the file and line of the manifest.
	Place prose.Text
	Diff  []line
}

func treeOf(r *result.Result) tree {
	t := tree{result: r, targets: map[string][]target{}, uses: map[string]int{}}
	counts := map[kube.Action]int{}
	for _, c := range r.Plan.Clusters {
		if len(c.Owners)+len(c.Changes)+len(c.Held) > 0 {
			t.Clusters = append(t.Clusters, t.cluster(c))
		}
		for _, change := range slices.Concat(c.Changes, c.Held) {
			counts[change.Action]++
			t.Objects++
		}
	}
	for _, action := range result.Actions {
		if n := counts[action]; n > 0 {
			t.Actions = append(t.Actions, tally{action, prose.Number(n)})
		}
	}
	t.Open = t.Objects <= openObjects
	return t
}

func (t *tree) cluster(c kube.ClusterPlan) cluster {
	shown := cluster{Anchor: t.anchor("cluster/" + c.Name), Name: prose.Visible(c.Name)}
	index := map[string]int{}
	ownerOf := func(id string) *owner {
		if _, seen := index[id]; !seen {
			index[id] = len(shown.Owners)
			kind, name, _ := strings.Cut(prose.Visible(id), "/")
			shown.Owners = append(shown.Owners, owner{Anchor: t.anchor(shown.Anchor + "/" + id), Kind: kind, Name: name})
			t.targets[id] = append(t.targets[id], target{c.Name, shown.Owners[index[id]].Anchor})
		}
		return &shown.Owners[index[id]]
	}
	for _, o := range c.Owners {
		own := ownerOf(o.ID)
		own.Release, own.Hooks = o.Release, o.Hooks
		if o.Outcome != kube.Applied {
			own.Outcome = o.Outcome
		}
	}
	for i, change := range slices.Concat(c.Changes, c.Held) {
		own := ownerOf(change.Owner)
		own.Objects = append(own.Objects, t.object(c.Name, change, i >= len(c.Changes)))
	}
	return shown
}

func (t *tree) object(clusterName string, c kube.Change, held bool) object {
	id := c.Object.String()
	kind, name, _ := strings.Cut(prose.Visible(id), "/")
	shown := object{
		Anchor: t.anchor(clusterName + "/" + id), Kind: kind, Name: name, Action: c.Action,
		Remote: prose.Visible(c.Remote), Diff: linesOf(strings.Join(t.result.Diffs.Change(c), "\n")),
	}
	t.targets[id] = append(t.targets[id], target{clusterName, shown.Anchor})
	if len(t.result.Plan.Clusters) > 1 {
		shown.Cluster = prose.Visible(clusterName)
	}
	if c.File != "" {
		shown.Place = layout.FileAndLine(t.result.Origin, c.File, c.Line)
	}
	tag := func(wanted bool, words prose.Words) {
		if wanted && words != "" {
			shown.Tags = append(shown.Tags, words)
		}
	}
	tag(c.Restarts && !held, "restarts")
	tag(c.Drift, "drift")
	tag(held, "held back")
	tag(len(c.Edits) > 0, layout.Edited)
	tag(true, layout.Caveat(c.Action, c.Verified))
	return shown
}

var notInAnchor = regexp.MustCompile(`[^\w./-]+`)

// anchor returns a name as an anchor that nothing else on the page has.
func (t *tree) anchor(name string) string {
	name = notInAnchor.ReplaceAllString(name, "_")
	if t.uses[name]++; t.uses[name] > 1 {
		return name + "~" + strconv.Itoa(t.uses[name])
	}
	return name
}

// find returns the anchor of an object or an owner on the first of some clusters that shows it, or on any if none is named.
func (t *tree) find(id string, clusters []string) string {
	for _, shown := range t.targets[id] {
		if len(clusters) == 0 || slices.Contains(clusters, shown.cluster) {
			return shown.anchor
		}
	}
	return ""
}
