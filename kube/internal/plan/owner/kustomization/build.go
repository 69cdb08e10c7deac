package kustomization

import (
	"context"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/secretuse"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// build renders a Kustomization. Two sides that read the same share one build.
func (k *Kind) build(ctx context.Context, v *view.View, s *spec) (*build.Build, error) {
	b, err := k.builderFor(ctx, v, s)
	if err != nil {
		return nil, err
	}
	if err := b.withhold(ctx, v); err != nil {
		return nil, b.origin.Locate(err)
	}
	var keysID memo.Digest
	if b.keys != nil {
		keysID = b.keys.id
	}
	key := memo.DigestOf(b.content, b.only, b.jobs.digest(), keysID, b.gate.Open(), s.owner.ID, s.commonMetadata(false), s.commonMetadata(true), v.Env.Draft)
	shared, err := k.builds.Do(ctx, key, func() (*build.Build, error) { return b.build(ctx) })
	if err != nil {
		return nil, b.origin.Locate(err)
	}
	return shared.From(b.origin), nil
}

// BuildAhead runs kustomize for a live Kustomization on the base, without waiting for its variables and keys.
// A build that follows finds the output, or meets the error again.
func (k *Kind) BuildAhead(ctx context.Context, env *view.Env, id flux.ID) {
	v := view.OfLive(env)
	object, err := v.Object(ctx, id)
	if err != nil || object == nil {
		return
	}
	s := &spec{owner: flux.OwnerOf(object), controller: v.Controller(id)}
	if s.object, err = flux.ReadKustomization(object); err != nil {
		return
	}
	if b, err := k.builderOfFiles(ctx, v, s); err == nil {
		_, _ = b.kustomizeShared(ctx, buildOnly(s.job()))
	}
}

// builderOfFiles reads the files that a Kustomization is built from.
func (k *Kind) builderOfFiles(ctx context.Context, v *view.View, s *spec) (*builder, error) {
	if err := view.CheckSource(s.controller, s.owner); err != nil {
		return nil, err
	}
	artifact, err := v.Resolver().Artifact(ctx, s.owner.Source)
	if err != nil {
		return nil, v.SourceFailed(ctx, s.owner.Source, err)
	}
	b := &builder{kind: k, env: v.Env, spec: s, files: artifact.Files, paths: k.filesOf(s.owner, artifact.Files).Paths(), only: v.Only}
	b.origin = v.Env.Revisions.OriginOf(artifact)
	content := make([]string, len(b.paths))
	for i, name := range b.paths {
		v.Env.Ledger.AddInput(view.RepoPath(artifact, name))
		content[i] = artifact.Files.ID(name)
	}
	b.content = memo.DigestOf(b.paths, content, s.decrypts(), s.controller.NoRemoteBases)
	return b, nil
}

// builderFor reads all that a Kustomization is built from.
func (k *Kind) builderFor(ctx context.Context, v *view.View, s *spec) (*builder, error) {
	b, err := k.builderOfFiles(ctx, v, s)
	if err != nil {
		return nil, err
	}
	if b.jobs, err = s.jobs(ctx, v); err != nil {
		return nil, err
	}
	if s.decrypts() {
		if b.keys, err = k.keyring(ctx, v, s); err != nil {
			return nil, err
		}
	}
	b.decrypted, b.kustomized = &decrypter{keys: b.keys}, new(memo.Group[struct{}, *render.Output])
	return b, nil
}

// A builder makes one build.
type builder struct {
	kind   *Kind
	env    *view.Env
	spec   *spec
	files  *tree.Tree
	origin build.Origin
	// gate is closed if kustomize itself may have no secret.
	gate *secretuse.Gate
	// paths are the files and folders that the build may read.
	paths []string
	jobs  jobs
	// keys is nil if the Kustomization does not decrypt.
	keys      *keyring
	decrypted *decrypter
	// kustomized holds kustomize's output for the real job, so that what is surveyed is also what is built.
	kustomized *memo.Group[struct{}, *render.Output]
	// content stands for all that kustomize's output depends on, but for the spec, keys and remote content.
	content memo.Digest
	// only repeats [view.View.Only].
	only string
}

func (b builder) build(ctx context.Context) (*build.Build, error) {
	rendered, err := b.render(ctx)
	if b.keys != nil {
		b.env.Ledger.AddSecrets(b.keys.Plaintexts()...)
	}
	if b.decrypted.metComments.Load() {
		return nil, new(*errByComments)
	}
	if fault.Is(err, fault.Failed) && rendered.Disagrees {
		if err = rendered.Doubt(err); b.decrypted.fault != nil {
			err = append(b.decrypted.unopened(b.files, b.paths), b.decrypted.fault)[0]
		}
	}
	if err != nil {
		return nil, err
	}
	id := b.spec.owner.ID
	public, _ := json.Marshal(b.jobs.standIn) // Plain data always encodes.
	rendered.Public = build.WordsOf(b.files, slices.Concat(b.paths, rendered.Real.Reads), string(public))

	built := rendered.Build(func(object *unstructured.Unstructured, isStandIn bool) {
		flux.Prepare(object, id, b.spec.commonMetadata(isStandIn))
	})
	built.KeyFault, built.Unopened = b.decrypted.fault, b.decrypted.unopened(b.files, rendered.Real.Reads)
	if b.kind.Rewrite != nil {
		for _, m := range built.Manifests {
			m.Object = b.kind.Rewrite(m.Object)
		}
	}
	hideCopiedSecrets(built.Manifests, b.files, rendered.Real.Reads)
	built.Finish(b.env.Ledger)
	return built, nil
}
