{{- /* Refuses values that fit the schema, and with which the Pod still could not start. */ -}}
{{- if not .Values.accessOnly -}}
{{- $config := .Values.config -}}

{{- if .Values.user -}}
{{- fail "user needs accessOnly: in its own cluster, preflux is its service account" -}}
{{- end -}}

{{- if not (and $config.github.appID $config.repositories) -}}
{{- fail "config needs github.appID and a repository: pass the values.yaml that `preflux setup` wrote, with -f" -}}
{{- end -}}

{{- range $key := list "listen" "metricsListen" "dataDir" "database" -}}
{{- if hasKey $config $key -}}
{{- fail (printf "remove config.%s: the chart chooses the ports and the volume, and postgres.enabled chooses the database" $key) -}}
{{- end -}}
{{- end -}}

{{- range $repository, $settings := $config.repositories -}}
{{- range $settings.clusters -}}
{{- if not (hasKey $config.clusters .) -}}
{{- fail (printf "the repository %s names the cluster %s: add it to config.clusters" $repository .) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- $files := list $config.github.privateKeyFile $config.github.webhookSecretFile ($config.sops).keyFile -}}
{{- range $config.clusters -}}
{{- $files = append $files (. | default dict).kubeconfig -}}
{{- end -}}
{{- range $config.registries -}}
{{- $files = append $files (. | default dict).passwordFile -}}
{{- end -}}
{{- range compact $files -}}
{{- if not (or $.Values.existingSecret (hasKey $.Values.credentials (trimPrefix "/etc/preflux/" .))) -}}
{{- fail (printf "config names the file %s: add it to credentials, or name a Secret that holds it in existingSecret" .) -}}
{{- end -}}
{{- end -}}

{{- if and .Values.ca.bundle .Values.ca.configMap -}}
{{- fail "ca.bundle and ca.configMap are both set: keep one" -}}
{{- end -}}
{{- end -}}
