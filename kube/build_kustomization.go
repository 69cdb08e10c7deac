package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/secrecy/standin"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// A kustomization is a Kustomization on one side of the change.
type kustomization struct {
	owner        *flux.Owner
	object, twin *kustomizev1.Kustomization
	controller   flux.Controller
	blind        bool
}

func (v *view) kustomization(ctx context.Context, id flux.ID) (*kustomization, error) {
	in, err := v.spec(ctx, id)
	if err != nil {
		return nil, err
	}
	k := &kustomization{owner: flux.OwnerOf(in.Real), controller: v.controller(id), blind: in.blind}
	if k.object, err = flux.ReadKustomization(in.Real); err != nil {
		return nil, err
	}
	if k.twin, err = flux.ReadKustomization(in.Twin); err != nil {
		k.twin = nil // A stand-in does not fit its field, so there will be no twin render.
	}
	return k, nil
}

// jobs returns the render of k and, unless there is none, that of its twin.
func (v *view) jobs(ctx context.Context, k *kustomization) (job render.KustomizeJob, twin *render.KustomizeJob, blind bool, err error) {
	var inputs data
	if postBuild := k.object.Spec.PostBuild; postBuild != nil {
		for _, ref := range postBuild.SubstituteFrom {
			id := flux.ID{Namespace: k.object.Namespace, Name: ref.Name}
			id.Kind = ref.Kind
			if err := inputs.read(ctx, v, id, ref.Optional, func(_, value string) string { return standin.Text(value) }); err != nil {
				return job, nil, false, err
			}
		}
	}
	job = render.KustomizeJob{Spec: shaping(k.object.Spec), Strict: k.controller.StrictSubstitution(), ReplaceImages: k.controller.ReplacesImages()}
	if job.Vars, err = inputs.entries.Variables(k.object); err != nil {
		return job, nil, false, err
	}
	if k.twin != nil && (k.twin.Spec.PostBuild == nil) == (k.object.Spec.PostBuild == nil) {
		twin = new(job)
		twin.Spec = shaping(k.twin.Spec)
		references := k.object.DeepCopy()
		if references.Spec.PostBuild != nil {
			references.Spec.PostBuild.Substitute = k.twin.Spec.PostBuild.Substitute
		}
		if twin.Vars, err = inputs.twins.Variables(references); err != nil {
			twin = nil
		}
	}
	return job, twin, k.blind || inputs.blind, nil
}

// shaping returns the part of a spec that shapes a render.
func shaping(spec kustomizev1.KustomizationSpec) kustomizev1.KustomizationSpec {
	return kustomizev1.KustomizationSpec{
		Path: spec.Path, TargetNamespace: spec.TargetNamespace, NamePrefix: spec.NamePrefix, NameSuffix: spec.NameSuffix,
		Patches: spec.Patches, Images: spec.Images, Components: spec.Components,
		IgnoreMissingComponents: spec.IgnoreMissingComponents, BuildMetadata: spec.BuildMetadata,
	}
}

func (v *view) buildKustomization(ctx context.Context, k *kustomization) (*build, error) {
	if err := checkSource(k.controller, k.owner); err != nil {
		return nil, err
	}
	artifact, err := v.resolver().Artifact(ctx, refOf(k.owner.Source))
	if err != nil {
		return nil, v.sourceFailed(ctx, k.owner.Source, err)
	}
	paths := v.restsOnBuild(artifact, k.owner)
	job, twin, blind, err := v.jobs(ctx, k)
	if err != nil {
		return nil, err
	}
	keys, err := v.keyring(ctx, k.object, k.controller)
	if err != nil {
		return nil, err
	}
	b := kustomizeBuilder{view: v, k: k, job: job, twin: twin, blind: blind, keys: keys, files: artifact.Files}
	content := make([]string, len(paths))
	for i, name := range paths {
		content[i] = artifact.Files.ID(name)
	}
	b.key = digestOf(paths, content, job, keys != nil, k.controller.NoRemoteBases)
	var keysID digest
	if keys != nil {
		keysID = keys.id
	}
	shared, err := v.builds.Do(ctx, digestOf(b.key, twin, keysID, blind, k.owner.ID, k.object.Spec.CommonMetadata, k.commonTwin()),
		func() (*build, error) { return b.build(ctx, paths) })

	inRepo := func(name string) string { return v.ifSame(repoPath(artifact, name), artifact.Files.ID(name)) }
	if err != nil {
		return nil, placed(err, inRepo)
	}
	built := *shared
	built.files, built.inRepo = artifact.Files, inRepo
	return &built, nil
}

func (k *kustomization) commonTwin() *kustomizev1.CommonMetadata {
	if k.twin == nil {
		return nil
	}
	return k.twin.Spec.CommonMetadata
}

// A kustomizeBuilder makes one build.
type kustomizeBuilder struct {
	*view
	k     *kustomization
	files *tree.Tree
	job   render.KustomizeJob
	// twin is nil if the inputs hold secrets and no stand-in render can be made of them.
	twin  *render.KustomizeJob
	blind bool
	keys  *keyring
	// key stands for all that the render of job depends on, but for keys and remote content.
	key digest
}

func (b kustomizeBuilder) build(ctx context.Context, paths []string) (*build, error) {
	keys := &decrypter{keys: b.keys}
	rendered, err := b.render(ctx, keys)
	if b.keys != nil {
		b.net.Add(b.keys.Plaintexts()...)
	}
	blind := b.blind || keys.fault != nil
	if fault.Is(err, fault.Failed) && blind && rendered.disagrees {
		return nil, cmp.Or(keys.fault, fault.Unverifiedf("it cannot be built without values that are encrypted to a key that preflux lacks"))
	}
	if err != nil {
		return nil, err
	}
	public, _ := json.Marshal(b.twin) // Plain data always encodes.
	rendered.known = wordsOf(b.files, slices.Concat(paths, rendered.output.Reads), string(public), b.k.owner.ID.String())

	built := rendered.newBuild()
	built.keyFault, built.decrypts = keys.fault, b.keys != nil
	built.manifests = rendered.manifests(objectsOf, func(object *unstructured.Unstructured, isTwin bool) {
		common := b.k.object.Spec.CommonMetadata
		if isTwin {
			common = b.k.commonTwin()
		}
		flux.Prepare(object, b.k.owner.ID, common)
	})
	for _, m := range built.manifests {
		m.blind = blind && m.Tainted()
		m.Object = b.keepRoot(flux.IDOf(m.Real), m.Object)
	}
	hideCopiedSecrets(built.manifests, b.files, rendered.output.Reads)
	b.secretsIn(built.manifests)
	built.index(&b.names)
	return built, nil
}

func (b kustomizeBuilder) render(ctx context.Context, keys *decrypter) (rendering, error) {
	secretJob := b.twin == nil || !reflect.DeepEqual(b.job.Spec, b.twin.Spec) || !maps.Equal(b.job.Vars, b.twin.Vars)
	rendered := rendering{twinned: secretJob || !reflect.DeepEqual(b.k.object.Spec.CommonMetadata, b.k.commonTwin())}
	if kept, ok := b.planner.renders.Get(b.key); ok && !rendered.twinned {
		rendered.output = kept
		return rendered, nil
	}
	host := render.KustomizeHost{Files: b.files, File: b.fetcher.File, Base: b.fetcher.Base}
	if b.k.controller.NoRemoteBases {
		host.Base = func(context.Context, string) (*tree.Tree, string, error) {
			return nil, "", fault.Failf("kustomize-controller runs with --no-remote-bases").Fix("Give the base a GitRepository and a Kustomization of its own.")
		}
	}
	if b.keys != nil {
		host.Decrypt = keys.real
	}
	job := b.job
	job.Lint = true
	var err, twinErr error
	if rendered.output, err = b.planner.workers.Kustomize(ctx, job, host); fault.Is(err, fault.Passing) {
		return rendered, err
	}
	switch rendered.twinned = rendered.twinned || keys.used; {
	case !rendered.twinned && err == nil && keepable(rendered.output):
		b.planner.renders.Add(b.key, rendered.output, weigh(rendered.output))
	case rendered.twinned && b.twin != nil:
		twin := *b.twin
		twin.StandIns = true
		if b.keys != nil {
			host.Decrypt = keys.twin
		}
		if rendered.twin, twinErr = b.planner.workers.Kustomize(ctx, twin, host); fault.Is(twinErr, fault.Passing) {
			return rendered, twinErr
		}
	}
	rendered.disagrees = err != nil && (twinErr == nil || twinErr.Error() != err.Error())
	return rendered, rendered.failed(err, twinErr)
}

// keepable reports whether a render without secret inputs may outlive its plan.
func keepable(output *render.Output) bool {
	return !output.Remote && !slices.ContainsFunc(output.Objects, func(object render.Object) bool {
		var head struct {
			Kind string `json:"kind"`
		}
		return json.Unmarshal(object.JSON, &head) != nil || head.Kind == flux.SecretKind.Kind
	})
}

func weigh(output *render.Output) int64 {
	const overhead = 256
	size := overhead * (1 + len(output.Reads))
	for _, object := range output.Objects {
		size += overhead + len(object.JSON) + len(object.Template)
	}
	return int64(size)
}
