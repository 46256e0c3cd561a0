{{- if .Values.trial.enabled }}
{{- $secret := include "tenfold.name" (list . "trial") }}
{{- $ports := dict "rabbitmq" 5672 "redis" 6379 "s3" 8333 }}
{{- $files := dict "rabbitmq" (list "rabbitmq.conf" "definitions.json") "redis" (list "redis.conf") }}
{{- range $service, $port := $ports }}
{{- $this := list $ $service }}
{{- $own := get $.Values.trial $service }}
---
apiVersion: v1
kind: Service
{{ include "tenfold.metadata" $this }}
spec:
  ports: [{name: {{ $service }}, port: {{ $port }}}]
  selector:
    {{- include "tenfold.selector" $this | nindent 4 }}
---
apiVersion: apps/v1
kind: StatefulSet
{{ include "tenfold.metadata" $this }}
spec:
  serviceName: {{ include "tenfold.name" $this }}
  # Uninstalling deletes the generated passwords, and the data is useless without them.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  selector:
    matchLabels:
      {{- include "tenfold.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tenfold.labels" $this | nindent 8 }}
    spec:
      {{- include "tenfold.podSecurity" 999 | nindent 6 }}
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      containers:
        - name: {{ $service }}
          image: {{ quote $own.image }}
          {{- include "tenfold.containerSecurity" . | nindent 10 }}
          {{- if eq $service "rabbitmq" }}
          command: [rabbitmq-server]
          env:
            - {name: HOME, value: /tmp}
            - {name: RABBITMQ_NODENAME, value: tenfold@localhost}
            - {name: RABBITMQ_CONFIG_FILE, value: /config/rabbitmq.conf}
            - {name: RABBITMQ_MNESIA_BASE, value: /data}
            - {name: RABBITMQ_LOG_BASE, value: /tmp}
          {{- else if eq $service "redis" }}
          command: [redis-server, /config/redis.conf]
          {{- else }}
          # SeaweedFS's master, volume server and filer need no credentials, so they listen on loopback.
          command:
            - weed
            - server
            - -dir=/data
            - -ip=127.0.0.1
            - -ip.bind=127.0.0.1
            - -master.telemetry=false
            - -master.volumeSizeLimitMB=256
            - -volume.max=0
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -s3.port.iceberg=0
          env:
            {{- include "tenfold.secretEnv" (list $ "AWS_ACCESS_KEY_ID" "accessKeyId") | nindent 12 }}
            {{- include "tenfold.secretEnv" (list $ "AWS_SECRET_ACCESS_KEY" "secretAccessKey") | nindent 12 }}
          # The probe creates the bucket, and passes once the bucket is listed.
          startupProbe:
            exec:
              command:
                - sh
                - -c
                - >-
                  printf 's3.bucket.create -name tenfold\ns3.bucket.list\n'
                  | weed shell -master=127.0.0.1:9333 | grep -q 'tenfold.*size'
            timeoutSeconds: 10
            failureThreshold: 30
          {{- end }}
          ports: [{containerPort: {{ $port }}}]
          readinessProbe:
            tcpSocket: {port: {{ $port }}}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            {{- if hasKey $files $service }}
            - {name: config, mountPath: /config, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- with get $files $service }}
        - name: config
          secret:
            secretName: {{ $secret }}
            items:
              {{- range . }}
              - {key: {{ . }}, path: {{ . }}}
              {{- end }}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $.Values.trial.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $own.size }}}
{{- end }}
{{- end }}
