{{- $this := list . "coordinator" }}
{{- $own := .Values.coordinator }}
{{- $store := .Values.store }}
{{- if .Values.trial.enabled }}
{{- $endpoint := printf "http://%s:8333" (include "tenfold.name" (list . "s3")) }}
{{- $store = dict "url" "s3://tenfold" "region" "us-east-1" "endpoint" $endpoint }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "tenfold.metadata" $this }}
spec:
  replicas: {{ $own.replicas }}
  progressDeadlineSeconds: {{ add $own.startupSeconds 600 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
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
      terminationGracePeriodSeconds: 15
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "tenfold.selector" $this | nindent 14 }}
      containers:
        - name: coordinator
          {{- include "tenfold.image" $this | nindent 10 }}
          args: [coordinator]
          env:
            {{- include "tenfold.env" $this | nindent 12 }}
            - {name: TENFOLD_LISTEN, value: "0.0.0.0:7710"}
            - {name: TENFOLD_MAX_BODY, value: "{{ int $own.maxBodyMiB }}MiB"}
            - {name: TENFOLD_CLEAR_WITHIN, value: {{ quote .Values.autoscaling.clearWithin }}}
            - {name: TENFOLD_TARGET_WAIT, value: {{ quote .Values.autoscaling.targetWait }}}
            {{- if .Values.anonymous }}
            - {name: TENFOLD_ALLOW_ANONYMOUS, value: "true"}
            {{- else }}
            - {name: TENFOLD_TOKENS, value: /etc/tenfold/tokens}
            {{- end }}
            {{- include "tenfold.secretEnv" (list . "TENFOLD_AMQP_URL" "amqpUrl") | nindent 12 }}
            {{- include "tenfold.secretEnv" (list . "TENFOLD_REDIS_URL" "redisUrl") | nindent 12 }}
            - {name: TENFOLD_STORE_URL, value: {{ quote $store.url }}}
            - {name: AWS_REGION, value: {{ quote $store.region }}}
            {{- with $store.endpoint }}
            - {name: AWS_ENDPOINT, value: {{ quote . }}}
            {{- end }}
            {{- with $store.publicEndpoint }}
            - {name: TENFOLD_STORE_PUBLIC_ENDPOINT, value: {{ quote . }}}
            {{- end }}
            {{- if $store.ambientCredentials }}
            - {name: TENFOLD_STORE_AMBIENT_CREDENTIALS, value: "true"}
            {{- else if hasPrefix "s3://" $store.url }}
            {{- include "tenfold.secretEnv" (list . "AWS_ACCESS_KEY_ID" "accessKeyId") | nindent 12 }}
            {{- include "tenfold.secretEnv" (list . "AWS_SECRET_ACCESS_KEY" "secretAccessKey") | nindent 12 }}
            {{- end }}
            {{- range $own.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 7710}
          # A new pod must reach every service once, so a wrong URL stops a rollout.
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 4
            failureThreshold: {{ div $own.startupSeconds 5 }}
          # This probe ignores the services, so that an outage does not take all pods out of the
          # Service at once. Without RabbitMQ, coordinators still accept jobs and hand out work.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # Keep serving for a moment, since requests arrive until the Service has dropped the pod.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources: {{ toJson $own.resources }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/tenfold}
            - {name: tmp, mountPath: /tmp}
            {{- if $own.keysVolume }}
            - {name: keys, mountPath: /var/lib/tenfold/keys}
            {{- end }}
            {{- if not .Values.anonymous }}
            # Do not use subPath: Kubernetes would not update the file when tokens change.
            - {name: tokens, mountPath: /etc/tenfold, readOnly: true}
            {{- end }}
            {{- range $own.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- with $own.keysVolume }}
        - {{ merge (dict "name" "keys") . | toJson }}
        {{- end }}
        {{- if not .Values.anonymous }}
        {{- $tokens := include "tenfold.secret" (list . "tokens") | fromJson }}
        - name: tokens
          secret:
            secretName: {{ quote $tokens.name }}
            items:
              - {key: {{ quote $tokens.key }}, path: tokens}
              {{- with .Values.secrets.tokenLimitsKey }}
              - {key: {{ quote . }}, path: tokens.limits}
              {{- end }}
        {{- end }}
        {{- range $own.volumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: v1
kind: Service
{{ include "tenfold.metadata" $this }}
  annotations: {{ toJson $own.service.annotations }}
spec:
  type: {{ $own.service.type }}
  ports:
    - {name: http, port: {{ $own.service.port }}, targetPort: http}
  selector:
    {{- include "tenfold.selector" $this | nindent 4 }}
