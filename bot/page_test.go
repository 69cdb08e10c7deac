package bot_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/preflux/preflux/bot"
)

const publicURL = "https://preflux.example.com"

// pageAt returns the address at which a replica serves a public link.
func pageAt(replica bot.Config, link string) string {
	return "http://" + replica.Listen + strings.TrimPrefix(link, publicURL)
}

func TestEveryReplicaServesTheWholeReportUntilItExpires(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, w *world, replicas []bot.Config) {
		for i := range replicas {
			replicas[i].PublicURL = publicURL + "/"
		}
		stop := w.serveAll(replicas)
		pull := w.open("bump", "huge")
		link := w.expect(pull.Head(), 0, "failure").Details
		contains(t, link, publicURL+"/reports/acme/fleet/")
		contains(t, w.comment(pull).Body, link)
		other := w.expect(w.open("other", "pass").Head(), 0, "success").Details

		pull.Close()
		w.idle()
		stop()
		stop = w.serveAll(replicas)
		for _, replica := range replicas {
			_, page := get(pageAt(replica, link))
			if !strings.Contains(page, "object-4999") || !strings.Contains(page, "broken-199") {
				t.Errorf("the page lacks a part of the report: %.300s", page)
			}
		}

		stop()
		w.setRecords("page-expiry", time.Now())
		w.serveAll(replicas)
		w.eventually("the page to expire", func() bool {
			status, _ := get(pageAt(replicas[0], link))
			return status == http.StatusNotFound
		})
		if status, _ := get(pageAt(replicas[0], other)); status != http.StatusOK {
			t.Errorf("an open pull request's page answers %d", status)
		}
	})
}

func TestPageIsKeptFromStrangers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.PublicURL = publicURL
	w.serve()
	link := w.expect(w.open("bump", "pass").Head(), 0, "success").Details
	address := pageAt(w.config, link)

	resp := must(http.Get(address))
	check(resp.Body.Close())
	for name, want := range map[string]string{
		"Content-Security-Policy": "default-src 'none'", "X-Robots-Tag": "noindex", "Referrer-Policy": "no-referrer", "Cache-Control": "no-store",
	} {
		contains(t, resp.Header.Get(name), want)
	}
	folder, token, _ := strings.Cut(address, "acme/fleet/")
	for _, wrong := range []string{address[:len(address)-1], address + "%00", folder, folder + "acme/fleet/", folder + "acme/other/" + token} {
		if status, _ := get(wrong); status != http.StatusNotFound {
			t.Errorf("%s answers %d", wrong, status)
		}
	}
	if strings.Contains(w.log.String()+w.metrics(), token) {
		t.Error("the log or the metrics give the page's address away")
	}

	head := w.push("bump", "pass again")
	if next := w.expect(head, 0, "success").Details; next != link {
		t.Errorf("the link changed from %s to %s", link, next)
	}
	_, page := get(address)
	contains(t, page, head)
}

func TestWithoutAPublicAddressTheCheckLinksToThePullRequest(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	if link := w.expect(w.open("bump", "pass").Head(), 0, "success").Details; link != w.repo.URL+"/pull/1" {
		t.Errorf("the check links to %q", link)
	}
}

func TestLogAndMetricsNameTheVersion(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.Version, w.config.Commit = "v1.2.3", "0123abc"
	w.serve()
	contains(t, w.log.String(), `"version":"v1.2.3","commit":"0123abc"`)
	contains(t, w.metrics(), `preflux_build_info{commit="0123abc",version="v1.2.3"} 1`)
}

func TestPageSaysWhenItsVerdictIsNotTheNewest(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.PublicURL = publicURL
	w.serve()
	pull := w.open("bump", "pass")
	address := pageAt(w.config, w.expect(pull.Head(), 0, "success").Details)
	page := func() string {
		_, text := get(address)
		return text
	}
	if strings.Contains(page(), "not the newest") {
		t.Error("the newest verdict is said not to be")
	}
	w.underWay(w.push("bump", "hang"))
	contains(t, page(), "This is not the newest verdict. preflux is checking "+pull.Head()[:7])
	pull.Comment("ada", "/preflux override urgent")
	w.idle()
	contains(t, page(), "This is not the newest verdict. ada has overridden")
	pull.Close()
	w.idle()
	contains(t, page(), "no longer open")
}

func TestAnOldLinkShowsThePresentStateAndItsCommit(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.PublicURL = publicURL
	w.serve()
	pull := w.open("bump", "pass")
	link := w.expect(pull.Head(), 0, "success").Details
	page := func() string {
		_, text := get(pageAt(w.config, link))
		return text
	}
	contains(t, page(), `<h1 class="good">`, `href="`+w.repo.URL+`/pull/1"`, `href="`+w.repo.URL+"/commit/"+pull.Head()+`"`, "checked on")

	pull.Close()
	w.idle()
	contains(t, page(), `<h1 class="earlier">`)
	if err := pull.Reopen(); err != nil {
		t.Fatal(err)
	}
	w.idle()
	head := w.push("bump", "fail")
	if next := w.expect(head, 0, "failure").Details; next != link {
		t.Errorf("the link changed from %s to %s", link, next)
	}
	contains(t, page(), `<h1 class="bad">`, "/commit/"+head)

	head = w.push("bump", "conflict")
	w.expect(head, 0, "failure")
	contains(t, page(), "has a conflict in", "/commit/"+head)

	pull.Comment("ada", "/preflux override urgent")
	w.idle()
	contains(t, page(), `<h1 class="earlier">`, "ada has overridden the check of the commit "+head[:7])

	w.push("theirs", "pass")
	fork := must(w.repo.OpenFromFork("theirs", "mallory"))
	waiting := w.expect(fork.Head(), 0, "action_required")
	fork.Comment("ada", "/recheck")
	link = w.expect(fork.Head(), waiting.ID, "success").Details
	head = w.push("theirs", "pass again")
	w.expect(head, 0, "action_required")
	contains(t, page(), `<h1 class="earlier">`, "The commit "+head[:7]+" comes from a fork")
}

func TestPageIsServedCompressedUnderThePublicPath(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.PublicURL = publicURL + "/ci/preflux"
	w.serve()
	address := pageAt(w.config, w.expect(w.open("bump", "pass").Head(), 0, "success").Details)
	for _, address := range []string{address, strings.Replace(address, "/ci/preflux", "", 1)} {
		resp := must(http.Get(address))
		if check(resp.Body.Close()); resp.StatusCode != http.StatusOK || !resp.Uncompressed {
			t.Errorf("%s answers %d, compressed: %t", address, resp.StatusCode, resp.Uncompressed)
		}
	}
	for end := strings.Index(address, "/reports") + len("/reports"); end < len(address); end++ {
		status, text := get(address[:end])
		if status != http.StatusNotFound || !strings.Contains(text, "There is no report at this address") {
			t.Errorf("%s answers %d: %s", address[:end], status, text)
		}
	}
}
