{{- range $component, $values := set (include "tenfold.pools" . | fromJson) "coordinator" .Values }}
{{- $budget := (get $values $component).disruptionBudget }}
{{- if $budget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "tenfold.metadata" (list $ $component) }}
spec:
  maxUnavailable: {{ $budget.maxUnavailable }}
  # A pod that is still fetching its key must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tenfold.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
