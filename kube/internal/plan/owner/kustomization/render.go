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
	"github.com/preflux/preflux/kube/internal/secrecy/standin"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

type decryptFunc = func(context.Context, []byte, sops.Format, sops.Format) ([]byte, error)

// render renders in two steps. Kustomize takes most of the time, and secrets seldom come in before it is done.
func (b builder) render(ctx context.Context) (build.Rendering, error) {
	decrypted := b.decrypted
	secret := b.gate.Withheld() || b.jobs.hasSecretInputs() || !reflect.DeepEqual(b.spec.commonMetadata(false), b.spec.commonMetadata(true))
	renders := build.Renders{
		Gate: b.gate, MadeUp: b.jobs.madeUp,
		Real: func() (*render.Output, error) {
			built, err := b.kustomizeReal(ctx)
			if err != nil {
				return nil, err
			}
			return b.postBuild(ctx, b.jobs.real, built, decrypted.real)
		},
		HasSecretInputs: func() bool { return secret || decrypted.used },
	}
	if b.jobs.standIn != nil {
		renders.StandIn = func(bool) (*render.Output, error) { return b.runOther(ctx, *b.jobs.standIn, decrypted.standIn) }
	}
	rendered, err := renders.Run()
	rendered.Undecrypted = rendered.Undecrypted || decrypted.fault != nil
	if err == nil && rendered.Any() && b.jobs.variant != nil && (secret || decrypted.opened) {
		rendered.Variant, err = b.runOther(ctx, *b.jobs.variant, decrypted.variant)
		err = fault.IfTemporary(err)
	}
	return rendered, err
}

func (b builder) kustomizeReal(ctx context.Context) (*render.Output, error) {
	return b.kustomized.Do(ctx, struct{}{}, func() (*render.Output, error) {
		return b.kustomize(ctx, buildOnly(b.jobs.real), b.forKustomize(b.decrypted.real, standin.Withheld))
	})
}

// runOther takes both steps for a job that has other values than the real one.
func (b builder) runOther(ctx context.Context, job render.KustomizeJob, decrypt decryptFunc) (*render.Output, error) {
	built, err := b.kustomize(ctx, buildOnly(job), b.forKustomize(decrypt, standin.Text(standin.Withheld)))
	if err != nil {
		return nil, err
	}
	job.StandIns = true
	return b.postBuild(ctx, job, built, decrypt)
}

func (b builder) postBuild(ctx context.Context, job render.KustomizeJob, built *render.Output, decrypt decryptFunc) (*render.Output, error) {
	if job.Built = new(*built); b.only != "" {
		job.Built.Objects = slices.DeleteFunc(slices.Clone(built.Objects), func(o render.Object) bool { return !matters(o, b.only) })
	}
	if err := b.env.Memory.Grow(ctx, job.Built.Size()); err != nil {
		return nil, err
	}
	return b.kind.Tools.workers.Kustomize(ctx, job, b.host(decrypt))
}

// buildOnly returns a job's first step.
func buildOnly(job render.KustomizeJob) render.KustomizeJob {
	return render.KustomizeJob{Spec: job.Spec, ReplaceImages: job.ReplaceImages, Lint: true, BuildOnly: true}
}

// forKustomize returns how the files are decrypted that kustomize itself gets.
func (b builder) forKustomize(decrypt decryptFunc, filler string) decryptFunc {
	if b.gate.Withheld() {
		return sops.Filled(filler)
	}
	return decrypt
}

// matters reports whether an object may turn out to have a name, or is a Secret that such a one may quote.
func matters(o render.Object, name string) bool {
	return o.Written.Name == name || strings.ContainsAny(o.Written.Name, "$[") || o.Written.Kind == flux.SecretKind.Kind || bytes.Contains(o.JSON, []byte(`"items":[`))
}

// kustomize returns kustomize's own output.
func (b builder) kustomize(ctx context.Context, job render.KustomizeJob, decrypt decryptFunc) (*render.Output, error) {
	built, err := b.kustomizeShared(ctx, job)
	if errors.Is(err, errDecrypts) {
		return b.kind.Tools.workers.Kustomize(ctx, job, b.host(decrypt))
	}
	return built, err
}

// kustomizeShared is kustomize for a build that decrypts no file. All renders of the plan
// share its output, and so do later plans if it holds no secret.
func (b builder) kustomizeShared(ctx context.Context, job render.KustomizeJob) (*render.Output, error) {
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
	if err == nil && !b.jobs.hasSecretSpec() && keepable(built) {
		tools.kustomized.Add(key, built, built.Size())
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
