package kustomization

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/render/sops"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

type decryptFunc = func(context.Context, []byte, sops.Format, sops.Format) ([]byte, error)

func (b builder) render(ctx context.Context, decrypted *decrypter) (build.Rendering, error) {
	secret := b.jobs.hasSecretInputs() || !reflect.DeepEqual(b.spec.commonMetadata(false), b.spec.commonMetadata(true))
	renders := build.Renders{
		Real:            func() (*render.Output, error) { return b.run(ctx, b.jobs.real, decrypted.real) },
		HasSecretInputs: func() bool { return secret || decrypted.used },
	}
	if b.jobs.standIn != nil {
		renders.StandIn = func(bool) (*render.Output, error) {
			job := *b.jobs.standIn
			job.StandIns = true
			return b.run(ctx, job, decrypted.standIn)
		}
	}
	rendered, err := renders.Run()
	rendered.Undecrypted = b.jobs.undecrypted || decrypted.fault != nil
	if err == nil && rendered.Undecrypted && b.jobs.variant != nil && (secret || decrypted.opened) {
		if rendered.Variant, err = b.run(ctx, *b.jobs.variant, decrypted.variant); !fault.Is(err, fault.Temporary) {
			err = nil
		}
	}
	return rendered, err
}

// run renders in two steps. Kustomize takes most of the time, and secrets seldom come in before it is done.
func (b builder) run(ctx context.Context, job render.KustomizeJob, decrypt decryptFunc) (*render.Output, error) {
	built, err := b.kustomize(ctx, render.KustomizeJob{Spec: job.Spec, ReplaceImages: job.ReplaceImages, Lint: true, BuildOnly: true}, decrypt)
	if err != nil {
		return nil, err
	}
	if job.Built = new(*built); b.only != "" {
		job.Built.Objects = slices.DeleteFunc(slices.Clone(built.Objects), func(o render.Object) bool { return !matters(o, b.only) })
	}
	return b.kind.Tools.workers.Kustomize(ctx, job, b.host(decrypt))
}

// matters reports whether an object may turn out to have a name, or is a Secret that such a one may quote.
func matters(o render.Object, name string) bool {
	return o.Written.Name == name || strings.ContainsAny(o.Written.Name, "$[") || o.Written.Kind == flux.SecretKind.Kind || bytes.Contains(o.JSON, []byte(`"items":[`))
}

// kustomize returns kustomize's own output. Unless a file is decrypted for it, all renders of the plan
// share it, and so do later plans if it holds no secret.
func (b builder) kustomize(ctx context.Context, job render.KustomizeJob, decrypt decryptFunc) (*render.Output, error) {
	tools, key := b.kind.Tools, memo.DigestOf(b.content, job)
	if kept, ok := tools.kustomized.Get(key); ok {
		return kept, nil
	}
	built, err := b.kind.kustomized.Do(ctx, key, func() (*render.Output, error) {
		decrypts := false
		built, err := tools.workers.Kustomize(ctx, job, b.host(func(context.Context, []byte, sops.Format, sops.Format) ([]byte, error) {
			decrypts = true
			return nil, errDecrypts
		}))
		if decrypts {
			return nil, errDecrypts
		}
		return built, err
	})
	if errors.Is(err, errDecrypts) {
		return tools.workers.Kustomize(ctx, job, b.host(decrypt))
	}
	if err == nil && !b.jobs.hasSecretSpec() && keepable(built) {
		tools.kustomized.Add(key, built, weigh(built))
	}
	return built, err
}

// errDecrypts stops a shared build at its first encrypted file, which is before kustomize starts.
var errDecrypts = errors.New("the build decrypts a file")

// host serves a worker with what it cannot get by itself.
func (b builder) host(decrypt decryptFunc) render.KustomizeHost {
	host := render.KustomizeHost{Files: b.files, File: b.env.Fetcher.File, Base: b.env.Fetcher.Base}
	if b.spec.controller.NoRemoteBases {
		host.Base = func(context.Context, string) (*tree.Tree, string, error) {
			return nil, "", fault.Failf("kustomize-controller runs with --no-remote-bases").Fix("Give the base a GitRepository and a Kustomization of its own.")
		}
	}
	if b.keys != nil {
		host.Decrypt = decrypt
	}
	return host
}

// keepable reports whether kustomize's output may outlive its plan: nothing was fetched, and each Secret is still encrypted.
func keepable(output *render.Output) bool {
	return !output.Remote && !slices.ContainsFunc(output.Objects, func(object render.Object) bool {
		var secret struct {
			SOPS struct{ MAC string }
		}
		return object.Written.Kind == flux.SecretKind.Kind && (json.Unmarshal(object.JSON, &secret) != nil || secret.SOPS.MAC == "")
	})
}

func weigh(output *render.Output) int64 {
	const overhead = 256
	size := overhead * (1 + len(output.Reads))
	for _, object := range output.Objects {
		size += overhead + len(object.JSON)
	}
	return int64(size)
}
