package layout

import (
	"crypto/sha256"
	"fmt"
	"strconv"

	"github.com/preflux/preflux/checks/internal/page"
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
)

// A site is one of a finding's places, on one cluster.
type site struct {
	result.Place
	cluster string
	// anchor leads to the finding for as long as that is found at this site, so that a link outlasts a push.
	anchor string
}

// sitesOf returns the sites of findings, of which each has at least one. taken holds the anchors so far, and is added to.
func sitesOf(findings []result.Finding, taken map[string]bool) []site {
	var sites []site
	for _, f := range findings {
		places := f.Places
		if len(places) == 0 {
			places = []result.Place{{}}
		}
		for _, place := range places {
			sum := sha256.Sum256(fmt.Appendf(nil, "%s %q %q %s", f.Rule, f.Cluster, place.ID, place.Topic))
			anchor := fmt.Sprintf("finding-%x", sum[:6])
			for n := 2; taken[anchor]; n++ {
				anchor = fmt.Sprintf("finding-%x-%d", sum[:6], n)
			}
			taken[anchor] = true
			sites = append(sites, site{place, f.Cluster, anchor})
		}
	}
	return sites
}

func anchorsOf(sites []site) []string {
	anchors := make([]string, len(sites))
	for i, s := range sites {
		anchors[i] = s.anchor
	}
	return anchors
}

// siteList names each object, file and line of a finding that has several. A message has room for only the first.
func (w *writer) siteList(sites []site) []page.Block {
	var list page.List
	for _, same := range result.Group(sites, func(s site) result.Place { return result.Place{ID: s.ID, File: s.File, Line: s.Line} }) {
		first := same[0]
		var clusters []prose.Text
		for _, on := range result.Group(same, func(s site) string { return s.cluster }) {
			clusters = append(clusters, prose.ObjectAs(on[0].cluster, first.ID).On(on[0].cluster))
		}
		item := prose.Object(first.ID).On(first.cluster)
		if first.File != "" {
			item = item.Then("at {}", FileAndLine(w.result.Origin, first.File, first.Line))
		}
		if len(w.result.Plan.Clusters) > 1 {
			item = item.Then("on {}", prose.And(clusters))
		}
		list = append(list, item)
	}
	switch {
	case len(list) < 2:
		return nil
	case len(list) > inView:
		return []page.Block{page.Fold{Title: prose.Say("All {} places", len(list)), Blocks: []page.Block{list}}}
	default:
		return []page.Block{list}
	}
}

// FileAndLine names a file, and a line unless that is 0. On a web page, it links to them.
func FileAndLine(origin result.Origin, file string, line int) prose.Text {
	name := file
	if line > 0 {
		name += ":" + strconv.Itoa(line)
	}
	return prose.Code(name).Linked(origin.FileLink(file, line))
}
