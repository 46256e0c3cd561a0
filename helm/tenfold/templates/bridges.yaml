{{- range $name, $bridge := .Values.bridges }}
{{- $component := print "bridge-" $name }}
{{- /* The helpers find a component's values under its name. A bridge needs no keys. */}}
{{- $values := set (deepCopy $.Values) "keys" dict }}
{{- $_ := set $values $component (merge (dict "image" $.Values.coordinator.image) $bridge) }}
{{- $this := list (dict "Values" $values "Release" $.Release "Chart" $.Chart) $component }}
{{- $isWorker := eq .node "lotus-worker" }}
{{- $port := get (dict "curio" 7711 "lotus" 7712 "lotus-worker" 7713) .node }}
{{- if and $isWorker (not .minerApiInfo) }}
{{- fail (printf "bridges.%s needs minerApiInfo" $name) }}
{{- end }}
{{- if not (or $isWorker .allowFrom) }}
{{- fail (printf "bridges.%s needs allowFrom, since anyone who reaches it can use its token" $name) }}
{{- end }}
{{- if not (or $.Values.anonymous .token) }}
{{- fail (printf "bridges.%s needs a token" $name) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "tenfold.metadata" $this }}
spec:
  replicas: 1
  {{- if $isWorker }}
  # One process at a time may use the folder of open calls.
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels:
      {{- include "tenfold.selector" $this | nindent 6 }}
  template:
    metadata:
      annotations: {{ .podAnnotations | default dict | toJson }}
      labels:
        {{- include "tenfold.podLabels" $this | nindent 8 }}
    spec:
      {{- include "tenfold.pod" $this | nindent 6 }}
      # A bridge finishes its PoSt calls before it stops.
      terminationGracePeriodSeconds: 1800
      containers:
        - name: bridge
          {{- include "tenfold.image" $this | nindent 10 }}
          args: {{ concat (list "bridge" .node) (.args | default list) | toJson }}
          env:
            - {name: TENFOLD_LOG, value: {{ quote $.Values.logs.level }}}
            - {name: TENFOLD_LOG_FORMAT, value: {{ quote $.Values.logs.format }}}
            - {name: TENFOLD_COORDINATOR, value: {{ include "tenfold.url" $ | quote }}}
            - {name: TENFOLD_LISTEN, value: "0.0.0.0:{{ $port }}"}
            - {name: TENFOLD_METRICS_LISTEN, value: "0.0.0.0:7720"}
            {{- with .token }}
            - {name: TENFOLD_TOKEN, valueFrom: {secretKeyRef: {{ toJson . }}}}
            {{- end }}
            {{- if $isWorker }}
            {{- $service := printf "%s.%s.svc:%d" (include "tenfold.name" $this) $.Release.Namespace $port }}
            - {name: TENFOLD_ADVERTISE, value: {{ .advertise | default $service | quote }}}
            - {name: TENFOLD_DATA_DIR, value: /var/lib/tenfold}
            - {name: MINER_API_INFO, valueFrom: {secretKeyRef: {{ toJson .minerApiInfo }}}}
            {{- else }}
            - {name: TENFOLD_ALLOW_ANONYMOUS, value: "true"}
            {{- end }}
            {{- range .env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: node, containerPort: {{ $port }}}
            - {name: http, containerPort: 7720}
          # A bridge must stay reachable through an outage of the cluster, so neither asks /readyz.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ .resources | default (dict "requests" (dict "cpu" "500m" "memory" "1Gi")) | toJson }}
          {{- if $isWorker }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/tenfold}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: {{ include "tenfold.name" $this }}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "tenfold.metadata" $this }}
  # Deleting the open calls would hang their sectors.
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .size | default "10Gi" }}}
          {{- end }}
---
apiVersion: v1
kind: Service
{{ include "tenfold.metadata" $this }}
  annotations: {{ (.service).annotations | default dict | toJson }}
spec:
  type: {{ (.service).type | default "ClusterIP" }}
  # The miner must still reach a bridge that is stopping, to learn that it has left.
  publishNotReadyAddresses: {{ $isWorker }}
  ports:
    - {name: node, port: {{ $port }}, targetPort: node}
  selector:
    {{- include "tenfold.selector" $this | nindent 4 }}
{{- with .allowFrom }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "tenfold.metadata" $this }}
spec:
  podSelector:
    matchLabels:
      {{- include "tenfold.selector" $this | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{ toJson . }}
      ports: [{port: {{ $port }}}]
    {{- with $.Values.networkPolicy.scrapers }}
    - from: {{ toJson . }}
      ports: [{port: 7720}]
    {{- end }}
{{- end }}
{{- end }}
