package checks_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/preflux/preflux/checks/browsertest"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// fleetPlan has 1,000 objects on each of two clusters, and the same mistake in three files on staging.
func fleetPlan() *kube.Plan {
	cluster := func(name string) kube.ClusterPlan {
		c := kube.ClusterPlan{Name: name, Unchanged: 12_345 + len(name)}
		for i := range 1000 {
			app := fmt.Sprintf("app-%03d", i)
			rolled := change(fmt.Sprint(apps, i/25), kube.Update, deployment(app), field("/spec/template/spec/containers/0/image", app+":1.0", app+":1.1"))
			rolled.File, rolled.Line, rolled.Restarts = "apps/"+app+".yaml", 1, true
			c.Changes = append(c.Changes, rolled)
			if i < 3 {
				c.Versions = append(c.Versions, image(app, "2026.10.1-nightly.a1b2c3d", "2026.11.0-nightly.e4f5a6b"))
			}
		}
		return c
	}
	staging := cluster("staging")
	for i, app := range []string{"app-500", "app-501", "app-502"} {
		staging.Facts = append(staging.Facts, kube.Fact{
			Kind: fact.VariableBlank, Owner: apps + "20", Object: deployment(app), File: "apps/" + app + ".yaml", Line: 7 + i, Items: []string{"HOST"},
		})
	}
	staging.Secrets = []kube.Secret{{Namespace: "web", Name: "a-secret-with-quite-a-long-name", ExitCode: 1, Reason: "adopted; loses only the last-applied annotation"}}
	return planOf(cluster("production"), staging)
}

// inView is a JavaScript function that reports whether an element can be seen without scrolling.
const inView = `(e => { const r = e.getBoundingClientRect(); return e.checkVisibility() && r.top >= 0 && r.top < innerHeight })`

func TestAReviewerReadsThePage(t *testing.T) {
	browser := browsertest.Start(t)
	open := func(t *testing.T, plan *kube.Plan, anchor string) *tab {
		tab := newTab(browser, t, plan)
		tab.do(chromedp.Navigate(tab.url + anchor))
		return tab
	}

	t.Run("the top says what was checked", func(t *testing.T) {
		tab := open(t, fleetPlan(), "")
		tab.expect(`document.querySelector(".origin").textContent`, "acme/fleet · pull request #42 · commit a1b2c3d · checked on 4 March 2026 at 05:06 UTC")
		tab.expect(`[...document.querySelectorAll(".origin a")].map(a => a.pathname)`, "/acme/fleet,/acme/fleet/pull/42,/acme/fleet/commit/a1b2c3d4")
		tab.screenshot("fleet-wide")
	})

	t.Run("a finding leads to its own cluster's object, and j to the next", func(t *testing.T) {
		tab := open(t, fleetPlan(), "")
		tab.do(chromedp.Click(chromedp.CSS(`.finding p a[href^="#"][href*="app-500"]`)))
		tab.expect(`document.querySelector(":target").id`, "staging/Deployment/web/app-500")
		tab.expect(`document.querySelector(":target summary").textContent.includes("on staging")`, "true")
		tab.screenshot("fleet-object")
		tab.do(chromedp.KeyEvent("j"))
		tab.expect(focused+".id", "staging/Deployment/web/app-501")

		tab = open(t, fleetPlan(), "#production/Deployment/web/app-100")
		tab.do(chromedp.KeyEvent("k"))
		tab.expect(focused+".id", "production/Deployment/web/app-099")
	})

	t.Run("one mistake has all its files and lines", func(t *testing.T) {
		const file = "https://github.com/acme/fleet/blob/a1b2c3d4/apps/"
		open(t, fleetPlan(), "").expect(`[...document.querySelectorAll(".finding li a[href^=http]")].map(a => a.href)`,
			file+"app-500.yaml#L7,"+file+"app-501.yaml#L8,"+file+"app-502.yaml#L9")
	})

	t.Run("a link to a finding outlasts a push", func(t *testing.T) {
		link := open(t, fleetPlan(), "").value(`document.querySelector(".finding .permalink").hash`)
		pushed := fleetPlan()
		staging := &pushed.Clusters[1]
		moved := staging.Facts[0]
		moved.Line++
		refused := kube.Fact{Kind: fact.Refused, Owner: apps, Object: deployment("app-001"), Detail: "no"}
		staging.Facts = slices.Concat([]kube.Fact{refused}, staging.Facts[1:], []kube.Fact{moved})
		open(t, pushed, link).expect(`document.querySelector(":target").closest(".finding").querySelector("b").textContent`, "warning undefined-variable")

		staging.Facts = []kube.Fact{refused}
		open(t, pushed, link).expect(inView+`(gone)`, "true")
	})

	t.Run("the filter's results are in view", func(t *testing.T) {
		for name, width := range map[string]int64{"wide": 1280, "narrow": 390} {
			tab := open(t, fleetPlan(), "")
			tab.do(chromedp.EmulateViewport(width, 800))
			tab.value(`document.querySelector(".owner").open = false, scrollTo(0, document.querySelector("main").offsetHeight * 0.9)`)
			tab.do(press("/", "/"), chromedp.KeyEvent("app-00"))
			tab.expect(inView+`(document.getElementById("production/Deployment/web/app-000"))`, "true")
			tab.screenshot("fleet-filter-" + name)
		}
	})

	t.Run("a phone shows every cell of the tables", func(t *testing.T) {
		tab := open(t, fleetPlan(), "")
		tab.do(chromedp.EmulateViewport(390, 1500))
		tab.expect(`[...document.querySelectorAll("header td")].map(e => e.getBoundingClientRect().right).every(right => right > 0 && right <= 390)`, "true")
		tab.expect(`document.documentElement.scrollWidth`, "390")
		tab.screenshot("fleet-narrow")
	})
}
