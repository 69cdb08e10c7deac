package checks_test

import (
	"context"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/checks/browsertest"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

var screenshots = flag.String("screenshots", "", "save pictures of the web page in this `folder`")

// A tab shows one report's page, served on loopback under its policy.
type tab struct {
	t        *testing.T
	ctx      context.Context
	url      string
	requests atomic.Int32
}

var origin = checks.Origin{Repository: "acme/fleet", URL: "https://github.com/acme/fleet", Pull: 42, Head: "a1b2c3d4"}

func newTab(browser context.Context, t *testing.T, plan *kube.Plan) *tab {
	t.Helper()
	report := checks.Evaluate(plan, checks.Policy{}).WithOrigin(origin).WithTime(time.Date(2026, 3, 4, 5, 6, 0, 0, time.UTC))
	page, tab := htmlOf(t, report), &tab{t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/favicon.ico" {
			tab.requests.Add(1)
		}
		w.Header().Set("Content-Security-Policy", checks.PagePolicy([]byte(page)))
		_, _ = io.WriteString(w, page)
	}))
	t.Cleanup(server.Close)
	ctx, stop := chromedp.NewContext(browser)
	t.Cleanup(stop)
	tab.ctx, tab.url = ctx, server.URL
	tab.do(chromedp.EmulateViewport(1280, 900))
	return tab
}

func (tab *tab) must(_ any, err error) {
	tab.t.Helper()
	if err != nil {
		tab.t.Fatal(err)
	}
}

func (tab *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	tab.t.Helper()
	tab.must(nil, chromedp.Do(tab.ctx, steps...))
}

// value returns that of a JavaScript expression, as text.
func (tab *tab) value(expression string) string {
	tab.t.Helper()
	got, err := chromedp.Run(tab.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	tab.must(nil, err)
	return got
}

func (tab *tab) expect(expression, want string) {
	tab.t.Helper()
	if got := tab.value(expression); got != want {
		tab.t.Errorf("%s is %q, want %q", expression, got, want)
	}
}

func (tab *tab) screenshot(name string) {
	tab.t.Helper()
	if *screenshots != "" {
		picture, err := chromedp.Run(tab.ctx, chromedp.CaptureScreenshot())
		tab.must(nil, err)
		tab.must(nil, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644))
	}
}

// press sends one event, as a keyboard does. chromedp sends a key's text apart, and so types it even if the page takes the key.
func press(key, text string) chromedp.Action[chromedp.Void] {
	return chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: key, Text: text})
		return err
	})
}

const (
	shownObjects = `[...document.querySelectorAll(".object")].filter(e => e.checkVisibility())`
	shownIDs     = shownObjects + `.map(e => e.id)`
	focused      = `document.activeElement.parentElement`
)

func TestPageInABrowser(t *testing.T) {
	browser := browsertest.Start(t)

	t.Run("the filter and the keys", func(t *testing.T) {
		tab := newTab(browser, t, busyPlan())
		tab.do(chromedp.Navigate(tab.url), press("/", "/"), chromedp.KeyEvent("STAGING cache"))
		tab.expect(shownIDs, "staging/ConfigMap/web/settings,staging/Service/web/cache")
		tab.expect(`shown.value`, "2 of 18 shown")
		tab.expect(`document.querySelectorAll("nav a[class]:not([hidden])").length`, "2")

		tab.do(press("Enter", "\r"), chromedp.KeyEvent("j"))
		tab.expect(focused+".id", "staging/Service/web/cache")
		tab.do(chromedp.KeyEvent("k"), chromedp.KeyEvent(kb.Enter))
		tab.expect(focused+".id + ' ' + "+focused+".open", "staging/ConfigMap/web/settings false")

		tab.do(chromedp.KeyEvent(kb.Escape), chromedp.Click(chromedp.CSS(`input[value=delete]`)))
		tab.expect(shownIDs, "production/ConfigMap/web/unused,staging/ConfigMap/web/unused")

		// A finding's link to an object leads there, although the filter hides it.
		tab.do(chromedp.Click(chromedp.CSS(`.finding.caution a[href^="#"][href*="settings"]`)))
		tab.expect(`document.querySelector(":target").id + " " + `+shownObjects+".length", "production/ConfigMap/web/settings 18")
		tab.do(chromedp.Click(chromedp.CSS(`.finding.caution a[href^="#rule"]`)))
		tab.expect(`document.querySelector(":target h3").textContent`, "hand-edit")
		if n := tab.requests.Load(); n != 1 {
			t.Errorf("the page made %d requests", n)
		}
	})

	t.Run("a link into a fold opens it", func(t *testing.T) {
		tab := newTab(browser, t, busyPlan())
		tab.do(chromedp.Navigate(tab.url))
		tab.do(chromedp.Navigate(tab.url + "/again#" + tab.value(`document.querySelector("details .finding").id`)))
		tab.expect(`document.querySelector("details :target").checkVisibility()`, "true")
	})

	t.Run("light and dark, wide and narrow", func(t *testing.T) {
		tab := newTab(browser, t, busyPlan())
		tab.do(chromedp.Navigate(tab.url))
		for scheme, ground := range map[string]string{"light": "rgb(255, 255, 255)", "dark": "rgb(13, 17, 23)"} {
			tab.must(chromedp.Call(tab.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
			}))
			for size, width := range map[string]int64{"wide": 1280, "narrow": 360} {
				tab.do(chromedp.EmulateViewport(width, 1700))
				tab.expect(`getComputedStyle(document.body).backgroundColor`, ground)
				tab.expect(`document.documentElement.scrollWidth <= innerWidth`, "true")
				tab.screenshot(scheme + "-" + size)
			}
		}
	})

	t.Run("without JavaScript", func(t *testing.T) {
		tab := newTab(browser, t, busyPlan())
		tab.must(chromedp.Call(tab.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true}))
		tab.do(chromedp.Navigate(tab.url), chromedp.Click(chromedp.CSS(`nav a[href*="worker"]`)))
		tab.expect(`document.querySelector("search").checkVisibility() + " " + `+shownObjects+".length", "false 18")
		tab.expect(`document.querySelector(":target .add mark").textContent`, "2")
	})

	t.Run("5,000 objects", func(t *testing.T) {
		tab := newTab(browser, t, hugePlan(5000))
		tab.do(chromedp.Navigate(tab.url))
		tab.expect(shownObjects+".length", "5000")
		tab.do(press("/", "/"), chromedp.KeyEvent("e-4999"))
		tab.expect(shownObjects+`.map(e => e.querySelector("b").textContent)`, "web/größe-4999")
		tab.screenshot("huge")
	})

	t.Run("the repository's text stays text", func(t *testing.T) {
		const markup = `"><img src=x onerror="document.title=1"><script>document.title=1</script>`
		tab := newTab(browser, t, hostilePlan(markup, fact.Kinds()))
		tab.do(chromedp.Navigate(tab.url))
		tab.expect(`[document.images.length, document.scripts.length, document.title.startsWith("preflux")]`, "0,1,true")
		tab.expect(`document.querySelector(".cluster h3").textContent`, markup)
	})
}
