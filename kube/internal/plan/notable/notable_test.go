package notable_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/preflux/preflux/kube/internal/plan/notable"
)

const (
	deployment  = "Deployment.apps"
	helmRelease = "HelmRelease.helm.toolkit.fluxcd.io"
	clusterRole = "ClusterRole.rbac.authorization.k8s.io"
)

// change reads each side as a YAML map without its braces. An empty side does not exist.
func change(t *testing.T, kind, before, after string) notable.Change {
	t.Helper()
	read := func(text string) (object map[string]any) {
		if text != "" {
			if err := yaml.Unmarshal([]byte("---\n{"+text+"}"), &object); err != nil {
				t.Fatal(err)
			}
		}
		return object
	}
	return notable.Change{Kind: schema.ParseGroupKind(kind), Before: read(before), After: read(after)}
}

func pod(fields string) string { return "spec: {template: {spec: {" + fields + "}}}" }

func running(images ...string) string {
	return pod(`containers: [{image: "` + strings.Join(images, `"}, {image: "`) + `"}]`)
}

func TestMoves(t *testing.T) {
	for name, test := range map[string]struct {
		kind, before, after string
		want                []notable.Move
	}{
		"a tag":              {deployment, running("host:5000/a:1", "b:1"), running("b:1", "host:5000/a:2"), []notable.Move{{"host:5000/a", "1", "2"}}},
		"a digest":           {deployment, running("host:5000/a"), running("host:5000/a:1@sha256:f"), []notable.Move{{"host:5000/a", "latest", "1@sha256:f"}}},
		"another repository": {deployment, running("a:1"), running("b:1"), []notable.Move{{"b", "", "1"}, {"a", "1", ""}}},
		"one of two":         {deployment, running("a:1", "a:1"), running("a:1", "a:2"), []notable.Move{{"a", "1", "2"}}},
		"a deletion":         {deployment, running("a:1"), "", []notable.Move{{"a", "1", ""}}},
		"a masked image":     {deployment, running("***"), running("***", "${HOST:=h}/a:${TAG:=1}"), []notable.Move{{"${HOST:=h}/a", "", "${TAG:=1}"}}},
		"a CronJob":          {"CronJob.batch", "", "spec: {jobTemplate: {" + running("a:1") + "}}", []notable.Move{{"a", "", "1"}}},
		"an operator's kind": {"Cluster.postgresql.cnpg.io", "spec: {imageName: 'pg:16'}", "spec: {imageName: 'pg:17'}", []notable.Move{{"pg", "16", "17"}}},
		"deep in an operator's kind": {"Server.example.com", "spec: {workload: {image: 'a:1'}}", "spec: {workload: {image: 'a:2'}, logo: {image: logo.png}}",
			[]notable.Move{{"a", "1", "2"}}},
		"a release": {helmRelease,
			"spec: {chart: {spec: {chart: c, version: 1.x}}, values: {x: {image: {registry: r, repository: a, tag: 1}}}}",
			"spec: {chart: {spec: {chart: c, version: 2.x}}, values: {x: {image: {registry: r, repository: a, tag: 2}}}}",
			[]notable.Move{{"r/a", "1", "2"}, {"c", "1.x", "2.x"}}},
		"a source without its password": {"GitRepository.source.toolkit.fluxcd.io",
			"spec: {url: 'https://me:pw@host/a', ref: {branch: main}}", "spec: {url: 'https://me:pw@host/a', ref: {branch: main, tag: v1}}",
			[]notable.Move{{"host/a", "main", "v1"}}},
	} {
		c := change(t, test.kind, test.before, test.after)
		if diff := cmp.Diff(test.want, append(append(c.Images(), c.Chart()...), c.Source()...)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestMajor(t *testing.T) {
	for versions, want := range map[string]bool{
		"2.9 3.0": true, "v1.9.9 v2.0.0": true, "16-alpine 17-alpine": true, "1.x ^2.0": true, "3.0 2.9": true, "1@sha256:a 2@sha256:b": true,
		"1.9 1.10": false, "0.1 0.2": false, "2025.12.1 2026.1.0": false, "1a2b3c4 2b3c4d5": false, "latest 2": false, " 2.0": false,
	} {
		before, after, _ := strings.Cut(versions, " ")
		if got := (notable.Move{Before: before, After: after}).Major(); got != want {
			t.Errorf("%s: major is %t", versions, got)
		}
	}
}

func TestCautions(t *testing.T) {
	const privileged, secrets = "securityContext: {privileged: true}", `{apiGroups: [""], resources: [secrets], verbs: `
	level := func(name string) string {
		return "metadata: {labels: {pod-security.kubernetes.io/enforce: '" + name + "'}}"
	}
	for name, test := range map[string]struct{ kind, before, after, want string }{
		"host access": {deployment, running("a"), pod("hostPID: true, hostIPC: false, containers: [], volumes: [{name: v, hostPath: {path: /}}]"),
			"hostPID: true; hostPath.path: /"},
		"a capability": {deployment, "", pod("containers: [{securityContext: {capabilities: {add: [NET_BIND_SERVICE, SYS_ADMIN], drop: [ALL]}}}]"),
			"capabilities.add: SYS_ADMIN"},
		"a container that was privileged": {deployment,
			pod("containers: [{name: a, " + privileged + "}]"), pod("containers: [{name: b}, {name: a, " + privileged + "}]"), ""},
		"a second privileged container": {deployment,
			pod("containers: [{name: a, " + privileged + "}]"), pod("containers: [{name: a, " + privileged + "}, {name: b, " + privileged + "}]"), "privileged: true"},
		"a masked setting":       {deployment, "", pod("hostNetwork: '***', containers: []"), ""},
		"a lower level":          {"Namespace", level("restricted"), level("baseline"), "baseline"},
		"a higher level":         {"Namespace", "metadata: {}", level("baseline"), ""},
		"a masked level":         {"Namespace", level("restricted"), level("***"), ""},
		"more verbs":             {clusterRole, "rules: [" + secrets + "[get]}]", "rules: [" + secrets + "[get, list, watch]}]", "list, watch secrets"},
		"fewer verbs":            {clusterRole, "rules: [" + secrets + "['*']}]", "rules: [" + secrets + "[get]}]", ""},
		"verbs that were hidden": {clusterRole, "rules: [" + secrets + "['***']}]", "rules: [" + secrets + "[get]}]", ""},
		"a new role":             {clusterRole, "", "rules: [{apiGroups: ['', apps], resources: [pods, secrets], verbs: [get]}]", "get secrets"},
		"another subject": {"RoleBinding.rbac.authorization.k8s.io",
			"roleRef: {name: a}, subjects: [{kind: User, name: x}]", "roleRef: {name: a}, subjects: [{kind: User, name: x}, {kind: Group, name: z}]", "Group/z"},
		"a deleted policy":        {"NetworkPolicy.networking.k8s.io", "spec: {}", "", "removed"},
		"no more a load balancer": {"Service", "spec: {type: LoadBalancer}", "spec: {type: ClusterIP}", "removed"},
		"a deleted plain Service": {"Service", "spec: {type: ClusterIP}", "", ""},
		"zero replicas":           {deployment, "spec: {replicas: 2}", "spec: {replicas: 0}", "zero"},
		"created without Pods":    {deployment, "", "spec: {replicas: 0}", ""},
	} {
		c := change(t, test.kind, test.before, test.after)
		_, subjects := c.Grants()
		got := strings.Join(append(append(c.Privileges(), c.Rights()...), subjects...), "; ") + c.PodSecurityLowered()
		if c.Removes() {
			got += "removed"
		}
		if c.ScalesToZero() {
			got += "zero"
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
