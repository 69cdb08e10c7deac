// Package config reads the operator's file.
package config

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/kube"
)

// A File is a valid configuration. It holds no credential until [File.Bot] is called.
type File struct {
	path string
	doc  document
}

// document is the file's shape. Its keys last for good.
type document struct {
	GitHub struct {
		URL               webURL `yaml:"url"`
		AppID             int64  `yaml:"appID"`
		PrivateKeyFile    string `yaml:"privateKeyFile"`
		WebhookSecretFile string `yaml:"webhookSecretFile"`
	} `yaml:"github"`
	CheckName     string   `yaml:"checkName"`
	Database      string   `yaml:"database"`
	DataDir       string   `yaml:"dataDir"`
	Listen        address  `yaml:"listen"`
	PublicURL     webURL   `yaml:"publicURL"`
	MetricsListen address  `yaml:"metricsListen"`
	Overriders    []string `yaml:"overriders"`
	Concurrency   int      `yaml:"concurrency"`
	ReplanDelay   duration `yaml:"replanDelay"`
	SweepInterval duration `yaml:"sweepInterval"`

	RefreshInterval duration `yaml:"refreshInterval"`

	Workers      int      `yaml:"workers"`
	AllowedHosts []string `yaml:"allowedHosts"`
	Offline      bool     `yaml:"offline"`
	SOPS         struct {
		KeyFile   string   `yaml:"keyFile"`
		Addresses []string `yaml:"addresses"`
	} `yaml:"sops"`
	Limits struct {
		TreeFiles    int      `yaml:"treeFiles"`
		TreeBytes    size     `yaml:"treeBytes"`
		BuildObjects int      `yaml:"buildObjects"`
		BuildTime    duration `yaml:"buildTime"`
		BuildMemory  size     `yaml:"buildMemory"`
		Nesting      int      `yaml:"nesting"`
		PlanTime     duration `yaml:"planTime"`
	} `yaml:"limits"`

	Registries   map[registryHost]registry     `yaml:"registries"`
	Clusters     map[string]cluster            `yaml:"clusters"`
	Repositories map[repositoryName]repository `yaml:"repositories"`
}

type cluster struct {
	Kubeconfig  string              `yaml:"kubeconfig"`
	Context     string              `yaml:"context"`
	Provider    provider            `yaml:"provider"`
	Cluster     string              `yaml:"cluster"`
	Address     webURL              `yaml:"address"`
	Required    *bool               `yaml:"required"`
	Concurrency int                 `yaml:"concurrency"`
	Sources     map[sourceID]source `yaml:"sources"`
	Provides    []string            `yaml:"provides"`
}

type source struct {
	Path folder `yaml:"path"`
}

type repository struct {
	Clusters       []string         `yaml:"clusters"`
	Detail         detail           `yaml:"detail"`
	Comments       comments         `yaml:"comments"`
	ShowLiveValues bool             `yaml:"showLiveValues"`
	CheckImages    *bool            `yaml:"checkImages"`
	Rules          map[string]level `yaml:"rules"`
	Review         []string         `yaml:"review"`
	Policies       []policy         `yaml:"policies"`
}

// Load reads the file at path. Its error has a line for each mistake, as in
// "preflux.yaml:3: unknown key ...".
func Load(path string) (*File, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	doc, err := parse(path, data)
	if err != nil {
		return nil, err
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, fmt.Errorf("locate the configuration: %w", err)
	}
	return &File{path: path, doc: doc}, nil
}

// Settings returns the planner's settings. Watch is left for a service to set.
func (f *File) Settings() kube.Settings {
	limits := f.doc.Limits
	return kube.Settings{
		Workers:      f.doc.Workers,
		AllowedHosts: f.doc.AllowedHosts,
		Offline:      f.doc.Offline,
		KeyFile:      f.resolve(f.doc.SOPS.KeyFile),
		KeyAddresses: f.doc.SOPS.Addresses,
		Registries:   f.registries(),
		Limits: kube.Limits{
			TreeFiles:    limits.TreeFiles,
			TreeBytes:    int64(limits.TreeBytes),
			BuildObjects: limits.BuildObjects,
			BuildTime:    time.Duration(limits.BuildTime),
			BuildMemory:  int64(limits.BuildMemory),
			Nesting:      limits.Nesting,
			PlanTime:     time.Duration(limits.PlanTime),
		},
	}
}

// Repositories lists the repositories by name, each with its clusters and policy.
func (f *File) Repositories() []bot.Repository {
	var all []bot.Repository
	for _, name := range slices.Sorted(maps.Keys(f.doc.Repositories)) {
		entry := f.doc.Repositories[name]
		repo := bot.Repository{
			Name:           string(name),
			ShowLiveValues: entry.ShowLiveValues,
			CheckImages:    entry.CheckImages == nil || *entry.CheckImages,
			Comments:       bot.Comments(entry.Comments),
			Policy:         entry.policy(),
		}
		for _, cluster := range entry.Clusters {
			repo.Clusters = append(repo.Clusters, f.cluster(cluster))
		}
		all = append(all, repo)
	}
	return all
}

// Repository returns the entry for the owner/name that ends a Git URL, in any spelling.
func (f *File) Repository(url string) (bot.Repository, error) {
	name := ownerAndName(url)
	if repo, found := bot.RepositoryFor(f.Repositories(), name); found {
		return repo, nil
	}
	var names []string
	for _, repo := range f.Repositories() {
		names = append(names, repo.Name)
	}
	return bot.Repository{}, fmt.Errorf("%s lists %s, but not %q: add it under repositories, or name another with --repo-url",
		f.path, strings.Join(names, ", "), name)
}

// ownerAndName returns the last two parts of a URL's path, and so never its credentials.
func ownerAndName(url string) string {
	path := url[strings.LastIndex(url, "@")+1:]
	parts := strings.FieldsFunc(path, func(r rune) bool { return r == '/' || r == ':' })
	return strings.TrimSuffix(strings.Join(parts[max(0, len(parts)-2):], "/"), ".git")
}

func (f *File) cluster(name string) kube.Cluster {
	entry := f.doc.Clusters[name]
	c := kube.Cluster{
		Name:        name,
		Kubeconfig:  f.resolve(entry.Kubeconfig),
		Context:     entry.Context,
		Cloud:       kube.CloudCluster{Provider: string(entry.Provider), Name: entry.Cluster, Address: string(entry.Address)},
		Optional:    entry.Required != nil && !*entry.Required,
		Concurrency: entry.Concurrency,
		Provides:    entry.Provides,
		Sources:     map[string]string{},
	}
	for id, source := range entry.Sources {
		c.Sources[string(id)] = cmp.Or(string(source.Path), ".")
	}
	return c
}

// resolve makes a path relative to the file's folder. An empty one stays empty.
func (f *File) resolve(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(f.path), path)
}
