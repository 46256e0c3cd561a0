{{- range $component, $values := include "tenfold.pools" . | fromJson }}
{{- with dict "Release" $.Release "Chart" $.Chart "Values" $values }}
{{- if .Values.autoscaling.enabled }}
{{- $this := list . $component }}
{{- $own := .Values.autoscaling }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
{{ include "tenfold.metadata" $this }}
spec:
  scaleTargetRef:
    name: {{ include "tenfold.name" $this }}
  minReplicaCount: {{ $own.minReplicas }}
  maxReplicaCount: {{ $own.maxReplicas }}
  pollingInterval: {{ $own.pollSeconds }}
  # The delay is set twice: KEDA removes the last worker, and the HPA removes all others.
  cooldownPeriod: {{ $own.holdSeconds }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: {{ $own.holdSeconds }}
  # Scale on the coordinator's estimate. RabbitMQ's queue depth leaves out running partitions, and
  # does not reflect how fast workers are.
  triggers:
    - type: metrics-api
      metricType: AverageValue
      metadata:
        url: {{ include "tenfold.url" . }}/v1/queue{{ if $.Values.pools }}?proof_kind={{ include "tenfold.kinds" $this }}{{ end }}
        valueLocation: wanted_workers
        targetValue: "1"
        activationTargetValue: "0"
        {{- if not .Values.anonymous }}
        authMode: bearer
      authenticationRef:
        name: {{ include "tenfold.name" $this }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
{{ include "tenfold.metadata" $this }}
spec:
  secretTargetRef:
    - {{ include "tenfold.secret" (list . "viewerToken") | fromJson | merge (dict "parameter" "token") | toJson }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
