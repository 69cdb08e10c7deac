package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	fluxNamespace = "flux-system"
	// root names the GitRepository, and the Kustomization that holds all others.
	root       = "flux-system"
	rootPath   = "clusters/fleet"
	repository = "acme/fleet"
	// baseVersion is that of every image, of the shared component and of the chart, before a change.
	baseVersion = "1.0.0"
)

// A fleet is a repository's size: Kustomizations of so many objects, and releases of one chart.
type fleet struct{ apps, objects, releases int }

func (f fleet) String() string {
	if f.apps == 0 {
		return fmt.Sprintf("%d releases", f.releases)
	}
	return fmt.Sprintf("%d Kustomizations of %d objects", f.apps, f.objects)
}

// An edit is a change to the repository, with what a tool must find in it.
type edit struct {
	files map[string]string
	// updates counts the objects that change, and version is the value that they get.
	updates int
	version string
}

// children names the Kustomizations under the root.
func (f fleet) children() []string {
	var names []string
	for i := range f.apps {
		names = append(names, appName(i))
	}
	if f.releases > 0 {
		names = append(names, releasesApp)
	}
	return names
}

func appName(i int) string       { return fmt.Sprintf("app-%04d", i) }
func appPath(name string) string { return "apps/" + name }

// files returns the repository before any change.
func (f fleet) files(chartURL string) map[string]string {
	files := f.shareVersion(baseVersion).files
	children := map[string]string{}
	for _, name := range f.children() {
		children[name+".yaml"] = kustomization(name, appPath(name))
	}
	addFolder(files, rootPath, children, "")
	for i := range f.apps {
		name := appName(i)
		objects := map[string]string{"namespace.yaml": manifest(namespace, name, "")}
		for n := range f.objects - 1 {
			kind, part := parts[n%len(parts)], fmt.Sprint("part-", n/len(parts))
			objects[part+"-"+kind.name+".yaml"] = manifest(kind.template, part, baseVersion)
		}
		addFolder(files, appPath(name), objects, "namespace: "+name+"\ncomponents: [../../components/shared]\n")
	}
	if f.releases > 0 {
		maps.Copy(files, f.releaseFiles(chartURL))
	}
	return files
}

// bumpImage changes one file of one Kustomization.
func (f fleet) bumpImage(app int, version string) edit {
	path := appPath(appName(app%f.apps)) + "/part-0-deployment.yaml"
	return edit{map[string]string{path: manifest(deployment, "part-0", version)}, 1, version}
}

// shareVersion changes the component that all Kustomizations share, and so every Deployment.
func (f fleet) shareVersion(version string) edit {
	deployments := (f.objects - 1 + len(parts) - 1) / len(parts)
	return edit{map[string]string{"components/shared/kustomization.yaml": manifest(component, "", version)}, f.apps * deployments, version}
}

// addFolder adds manifests, with a kustomization file that starts with the header and lists them.
func addFolder(files map[string]string, folder string, manifests map[string]string, header string) {
	var list strings.Builder
	for _, name := range slices.Sorted(maps.Keys(manifests)) {
		files[folder+"/"+name] = manifests[name]
		fmt.Fprintf(&list, "  - %s\n", name)
	}
	files[folder+"/kustomization.yaml"] = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n" + header + "resources:\n" + list.String()
}
