package githubtest

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"html/template"
	"net/http"
)

// Person is signed in to the browser. Every other account is an organization.
const Person = "octo"

func (s *Server) getAccount(c call) (int, any) {
	account := map[string]string{"login": c.PathValue("username"), "type": "Organization"}
	if account["login"] == Person {
		account["type"] = "User"
	}
	return http.StatusOK, account
}

// A manifest describes an App that is to be created.
type manifest struct {
	Name     string `json:"name"`
	URL      string `json:"url"`
	Redirect string `json:"redirect_url"`
	Hook     *struct {
		URL string `json:"url"`
	} `json:"hook_attributes"`
	Permissions map[string]string `json:"default_permissions"`
	Events      []string          `json:"default_events"`
	// owner is the organization whose form took the manifest, or else the person who is signed in.
	owner string
}

// eventNeeds names the permission without which an App cannot subscribe to an event.
var eventNeeds = map[string]string{
	"check_run": "checks", "check_suite": "checks", "issue_comment": "issues",
	"merge_group": "merge_queues", "pull_request": "pull_requests", "pull_request_review": "pull_requests", "push": "contents",
}

var confirmation = template.Must(template.New("").Parse(`<!doctype html><title>GitHub stand-in</title>
<h1>Create GitHub App {{.Name}}</h1><a href="{{.Redirect}}?code={{.Code}}&state={{.State}}">Create</a>`))

// confirmManifest answers with a page whose one link confirms the App.
func (s *Server) confirmManifest(w http.ResponseWriter, r *http.Request) {
	var m manifest
	valid := json.Unmarshal([]byte(r.PostFormValue("manifest")), &m) == nil && m.URL != "" && m.Redirect != ""
	valid = valid && (m.Hook == nil || m.Hook.URL != "")
	for _, event := range m.Events {
		valid = valid && m.Hook != nil && m.Permissions[eventNeeds[event]] != ""
	}
	if !valid {
		http.Error(w, "Invalid GitHub App configuration", http.StatusUnprocessableEntity)
		return
	}
	code := rand.Text()
	m.owner = cmp.Or(r.PathValue("org"), Person)
	s.mu.Lock()
	s.manifests[code] = m
	s.mu.Unlock()
	_ = confirmation.Execute(w, map[string]string{"Name": m.Name, "Redirect": m.Redirect, "Code": code, "State": r.FormValue("state")})
}

// convertManifest gives the server's App the manifest's permissions, events and webhook.
func (s *Server) convertManifest(c call) (int, any) {
	m, ok := s.manifests[c.PathValue("code")]
	if !ok {
		return notFound()
	}
	delete(s.manifests, c.PathValue("code"))
	s.permissions, s.events, s.webhooks = m.Permissions, m.Events, nil
	app := s.app()
	app["owner"] = map[string]string{"login": m.owner}
	app["pem"], app["webhook_secret"] = string(s.PrivateKey), nil
	if m.Hook != nil {
		s.webhooks, app["webhook_secret"] = []string{m.Hook.URL}, string(s.WebhookSecret)
	}
	return http.StatusCreated, app
}
