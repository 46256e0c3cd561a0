{{- if .Values.networkPolicy.enabled }}
{{- $own := .Values.networkPolicy }}
{{- $coordinators := dict "podSelector" (dict "matchLabels" (include "tenfold.selector" (list . "coordinator") | fromYaml)) }}
{{- $workers := dict "podSelector" (dict "matchLabels" (include "tenfold.selector" (list . "worker") | fromYaml)) }}
{{- $callers := dict "coordinator" (concat (list $workers) $own.clients $own.scrapers) "worker" $own.scrapers }}
{{- if .Values.trial.enabled }}
{{- $both := list $coordinators $workers }}
{{- $callers = merge $callers (dict "rabbitmq" $both "s3" $both "redis" (list $coordinators)) }}
{{- end }}
{{- $ports := dict "coordinator" 7710 "worker" 7720 "rabbitmq" 5672 "redis" 6379 "s3" 8333 }}
{{- range $component, $peers := $callers }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "tenfold.metadata" (list $ $component) }}
spec:
  podSelector:
    matchLabels:
      {{- include "tenfold.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  {{- /* A rule without peers would admit everyone. */}}
  {{- if $peers }}
  ingress:
    - from: {{ toJson $peers }}
      ports: [{port: {{ get $ports $component }}}]
  {{- end }}
{{- end }}
{{- end }}
