{{- range $component, $values := include "tenfold.pools" . | fromJson }}
{{- with dict "Release" $.Release "Chart" $.Chart "Values" $values }}
{{- $this := list . $component }}
{{- $cache := list . (include "tenfold.cache" $this) }}
{{- $own := .Values.worker }}
{{- $startup := mul $own.coldStartSeconds 4 }}
{{- $resources := deepCopy $own.resources }}
{{- if $own.gpus }}
{{- $resources = merge $resources (dict "limits" (dict "nvidia.com/gpu" $own.gpus)) }}
{{- end }}
{{- $mode := include "tenfold.cacheMode" $this }}
{{- $isPerPod := eq $mode "PerPod" }}
{{- $claim := dict "accessModes" (list ($isPerPod | ternary "ReadWriteOnce" $mode)) }}
{{- $_ := set $claim "resources" (dict "requests" (dict "storage" $own.cache.size)) }}
{{- with $own.cache.storageClassName }}
{{- $_ := set $claim "storageClassName" . }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "tenfold.metadata" $this }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  progressDeadlineSeconds: {{ add $startup 600 }}
  # Stop an old pod before starting a new one, since there may be no spare GPU.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels:
      {{- include "tenfold.selector" $this | nindent 6 }}
  template:
    metadata:
      annotations: {{ toJson $own.podAnnotations }}
      labels:
        {{- include "tenfold.podLabels" $this | nindent 8 }}
    spec:
      {{- include "tenfold.pod" $this | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $own.graceSeconds 8 }}
      containers:
        - name: worker
          {{- include "tenfold.image" $this | nindent 10 }}
          args: [worker]
          env:
            {{- include "tenfold.env" $this | nindent 12 }}
            - {name: TENFOLD_CACHE_DIR, value: /var/lib/tenfold/cache}
            - {name: TENFOLD_COORDINATOR, value: {{ include "tenfold.url" . | quote }}}
            - {name: TENFOLD_METRICS_LISTEN, value: "0.0.0.0:7720"}
            - {name: TENFOLD_GRACE, value: "{{ int $own.graceSeconds }}s"}
            - name: TENFOLD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            {{- include "tenfold.secretEnv" (list . "TENFOLD_AMQP_URL" "workerAmqpUrl") | nindent 12 }}
            {{- if not .Values.anonymous }}
            {{- include "tenfold.secretEnv" (list . "TENFOLD_TOKEN" "workerToken") | nindent 12 }}
            {{- end }}
            {{- if not $own.gpus }}
            - {name: TENFOLD_CPU, value: "true"}
            {{- else if $own.gpuMemory }}
            - {name: TENFOLD_GPU_MEMORY, value: {{ quote $own.gpuMemory }}}
            {{- end }}
            {{- range $own.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 7720}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: {{ div $startup 10 }}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson $resources }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/tenfold}
            - {name: tmp, mountPath: /tmp}
            {{- range $own.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- if $own.cache.volume }}
        - {{ merge (dict "name" "data") $own.cache.volume | toJson }}
        {{- else if $isPerPod }}
        - name: data
          ephemeral:
            volumeClaimTemplate: {spec: {{ toJson $claim }}}
        {{- else }}
        - name: data
          persistentVolumeClaim: {claimName: {{ include "tenfold.name" $cache }}}
        {{- end }}
        - {name: tmp, emptyDir: {}}
        {{- range $own.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- if not (or $own.cache.volume $isPerPod) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "tenfold.metadata" $cache }}
spec: {{ toJson $claim }}
{{- end }}
{{- end }}
{{- end }}
