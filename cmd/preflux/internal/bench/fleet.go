package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/preflux/preflux/kube/kubetest/agetest"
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

// A fleet describes a repository and its cluster.
type fleet struct {
	// apps counts the Kustomizations under the root, each of which has so many objects.
	apps, objects int
	// releases counts the HelmReleases. They are dealt out to the apps, and each app that has one has its own HelmRepository.
	releases int
	// others counts the Kustomizations that follow other repositories.
	others int
	// secrets gives every Kustomization a variable from a Secret, and each app a SOPS file.
	secrets bool
	// largeCRDs gives the first app 4 MB of CRDs, and largeChart gives the chart the size of kube-prometheus-stack.
	largeCRDs, largeChart bool
	// replacesCRDs has an upgrade replace the CRDs of the chart, which Flux skips by default.
	replacesCRDs bool
	// delay is the time of a round trip to the API server.
	delay time.Duration
}

func (f fleet) String() string {
	text := fmt.Sprintf("%d Kustomizations of %d objects, %d releases, %d other repositories", f.apps, f.objects, f.releases, f.others)
	if f.secrets {
		text += ", secrets"
	}
	if f.largeCRDs || f.largeChart {
		text += ", 4 MB of CRDs"
	}
	return fmt.Sprintf("%s, %s away", text, f.delay)
}

// times returns a fleet with a multiple of the Kustomizations, sources and releases.
func (f fleet) times(factor int) fleet {
	f.apps, f.releases, f.others = factor*f.apps, factor*f.releases, factor*f.others
	return f
}

// An edit is a change to the repository, with what a tool must find in it.
type edit struct {
	files map[string]string
	// updates counts the objects that change, and version is the value that they get.
	updates int
	version string
}

func appName(i int) string       { return fmt.Sprintf("app-%04d", i) }
func appPath(name string) string { return "apps/" + name }

func (f fleet) kustomization(name, path string) string {
	if f.secrets {
		return kustomization(name, path, root) + withSecrets
	}
	return kustomization(name, path, root)
}

// bootstrap returns the objects that no Kustomization applies.
func (f fleet) bootstrap(url string) string {
	objects := []string{manifest(namespace, fluxNamespace, ""), gitRepository(root, url), f.kustomization(root, rootPath), clusterSecrets()}
	for i := range f.others {
		name := fmt.Sprint("team-", i)
		objects = append(objects, gitRepository(name, "https://git.invalid/acme/"+name), kustomization(name, "deploy", name))
	}
	return strings.Join(objects, "---\n")
}

// files returns the repository before any change.
func (f fleet) files() (map[string]string, error) {
	files := f.shareVersion(baseVersion).files
	children := map[string]string{}
	for i := range f.apps {
		name := appName(i)
		objects, err := f.appObjects(i)
		if err != nil {
			return nil, err
		}
		addFolder(files, appPath(name), objects, "namespace: "+name+"\ncomponents: [../../components/shared]\n")
		children[name+".yaml"] = f.kustomization(name, appPath(name))
	}
	addFolder(files, rootPath, children, "")
	return files, nil
}

// appObjects returns an app's manifests by their file's name.
func (f fleet) appObjects(app int) (objects map[string]string, err error) {
	objects = map[string]string{"namespace.yaml": manifest(namespace, appName(app), "")}
	for n := range f.objects - 1 {
		kind, part := parts[n%len(parts)], fmt.Sprint("part-", n/len(parts))
		text := manifest(kind.template, part, baseVersion)
		if f.secrets && kind.template == configMap {
			text += "  HOST: " + part + ".${DOMAIN}\n"
		}
		objects[part+"-"+kind.name+".yaml"] = text
	}
	for i := app; i < f.releases; i += f.apps {
		objects["repository.yaml"] = manifest(helmRepository, appName(app), "")
		objects[releaseName(i)+".yaml"] = f.release(i, baseVersion)
	}
	if f.largeCRDs && app == 0 {
		maps.Copy(objects, crdFiles(baseVersion))
	}
	if f.secrets {
		objects["login.sops.yaml"], err = agetest.Encrypt(login)
	}
	return objects, err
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
