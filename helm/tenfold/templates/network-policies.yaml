{{- if .Values.networkPolicy.enabled }}
{{- $own := .Values.networkPolicy }}
{{- $coordinators := dict "podSelector" (dict "matchLabels" (include "tenfold.selector" (list . "coordinator") | fromYaml)) }}
{{- $ports := dict "coordinator" 7710 "rabbitmq" 5672 "redis" 6379 "s3" 8333 }}
{{- $workers := list }}
{{- $callers := dict }}
{{- range $component, $values := include "tenfold.pools" . | fromJson }}
{{- $workers = append $workers (dict "podSelector" (dict "matchLabels" (include "tenfold.selector" (list $ $component) | fromYaml))) }}
{{- $_ := set $callers $component $own.scrapers }}
{{- $_ := set $ports $component 7720 }}
{{- end }}
{{- $bridges := list }}
{{- range $name, $_ := .Values.bridges }}
{{- $bridges = append $bridges (dict "podSelector" (dict "matchLabels" (include "tenfold.selector" (list $ (print "bridge-" $name)) | fromYaml))) }}
{{- end }}
{{- $_ := set $callers "coordinator" (concat $workers $bridges $own.clients $own.scrapers) }}
{{- if .Values.trial.enabled }}
{{- $both := prepend $workers $coordinators }}
{{- $callers = merge $callers (dict "rabbitmq" $both "s3" $both "redis" (list $coordinators)) }}
{{- end }}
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
