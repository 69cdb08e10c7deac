{{- $name := print "preflux-dry-run-only." (include "preflux.clusterName" .) -}}
{{- include "preflux.guard" (dict "root" . "name" $name) }}

{{- /*
Helm removes a policy after a role's binding, but it also creates it after the binding, and goes on after
an error. So while the guard is not in force, a hook first makes a temporary one, and its failure stops Helm.
`helm template` sees no cluster and runs no hooks, so it gets none.
*/ -}}
{{- $temporary := print $name ".temporary" -}}
{{- $guarded := or (include "preflux.guarded" (dict "root" . "name" $name)) (include "preflux.guarded" (dict "root" . "name" $temporary)) -}}
{{- $create := and (include "preflux.seesCluster" .) (not $guarded) -}}
{{- if $create }}
{{ include "preflux.guard" (dict "root" . "name" $temporary "hook" "pre-install,pre-upgrade" "delete" "before-hook-creation") }}
{{- end }}

{{- /*
A second hook of the same name removes the temporary guard. helm-controller refuses a release that names an
object twice, so there it is left to the next upgrade. Only Helm's own program has a GitCommit.
*/ -}}
{{- $left := lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" $temporary -}}
{{- if or (and $create .Capabilities.HelmVersion.GitCommit) (and $left (not $create)) }}
{{ include "preflux.guard" (dict "root" . "name" $temporary "hook" "post-install,post-upgrade,post-delete" "delete" "before-hook-creation,hook-succeeded") }}
{{- end }}
