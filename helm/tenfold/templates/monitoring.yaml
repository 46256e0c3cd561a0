{{- $own := .Values.monitoring }}
{{- if $own.serviceMonitor }}
{{- $workers := include "tenfold.pools" . | fromJson | keys | sortAlpha }}
{{- /* Each scraped component, with the component of the Service for its metrics. */}}
{{- $scraped := dict "coordinator" "coordinator" }}
{{- range $workers }}
{{- $_ := set $scraped . . }}
{{- end }}
{{- range $name, $_ := .Values.bridges }}
{{- $_ := set $scraped (print "bridge-" $name) (print "probes-" $name) }}
{{- end }}
{{- range $component, $service := omit $scraped "coordinator" }}
---
apiVersion: v1
kind: Service
{{ include "tenfold.metadata" (list $ $service) }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  ports:
    - {name: http, port: 7720}
  selector:
    {{- include "tenfold.selector" (list $ $component) | nindent 4 }}
{{- end }}
{{- range $component, $service := $scraped }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "tenfold.metadata" (list $ $component) }}
    {{- with $own.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "tenfold.selector" (list $ $service) | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ $own.interval }}
      {{- if and (eq $component "coordinator") (not $.Values.anonymous) }}
      authorization:
        credentials: {{ include "tenfold.secret" (list $ "viewerToken") }}
      {{- end }}
{{- end }}
{{- end }}
{{- if $own.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "tenfold.metadata" (list . "alerts") }}
    {{- with $own.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $own.grafanaDashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "tenfold.metadata" (list . "grafana") }}
    grafana_dashboard: "1"
data:
  tenfold.json: {{ .Files.Get "monitoring/grafana.json" | quote }}
{{- end }}
