{{- if and .Values.serviceMonitor.enabled (not .Values.accessOnly) -}}
{{- $metadata := merge (include "preflux.metadata" . | fromYaml) (dict "labels" .Values.serviceMonitor.labels) -}}
{{- $own := printf "namespace=%q, job=%q" .Release.Namespace (include "preflux.metricsService" .) -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "preflux.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- if .Values.serviceMonitor.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  groups:
    - name: preflux
      rules:
        - alert: PrefluxDown
          expr: absent(up{ {{- $own }}} == 1)
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: No replica of preflux answers, so pull requests that require its check cannot merge.
        - alert: PrefluxChecksWait
          expr: max by (namespace, job) (preflux_queue_jobs{ {{- $own }}, state="available"}) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Checks have waited in the queue for 15 minutes. Raise concurrency, or add replicas.
        - alert: PrefluxTasksFail
          expr: sum by (namespace, job) (increase(preflux_task_failures_total{ {{- $own }}}[15m])) > 10
          labels: {severity: warning}
          annotations:
            summary: GitHub or the database keeps failing. Read the log, and run preflux doctor.
        - alert: PrefluxMergeNotApplied
          {{- /* A counter's first sample is 1, which increase() does not count. */}}
          {{- $merges := printf `preflux_merges_total{%s, outcome=~"failed|not_applied"}` $own }}
          expr: increase({{ $merges }}[15m]) > 0 or ({{ $merges }} unless {{ $merges }} offset 15m)
          labels: {severity: warning}
          annotations:
            summary: Flux has not applied a merged pull request. Its comment names the owner.
        {{- if .Values.config.github.webhookSecretFile }}
        - alert: PrefluxWebhooksRefused
          expr: sum by (namespace, job) (increase(preflux_webhook_seconds_count{ {{- $own }}, code="401"}[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: Webhooks arrive with a wrong signature. Check that the App and preflux have the same webhook secret.
        {{- end }}
        - alert: PrefluxRateLimitLow
          expr: min by (namespace, job, account) (preflux_github_rate_limit_remaining{ {{- $own }}}) < 500
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Few requests are left in GitHub's hourly limit, so checks will soon wait for its reset.
{{- end }}
{{- end }}
