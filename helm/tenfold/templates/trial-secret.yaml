{{- if .Values.trial.enabled }}
{{- $this := list . "trial" }}
{{- /* An upgrade keeps the passwords, since running pods have read them. */}}
{{- $old := (lookup "v1" "Secret" .Release.Namespace (include "tenfold.name" $this)).data | default dict }}
{{- $passwords := dict }}
{{- range list "coordinatorPassword" "workerPassword" "redisPassword" "secretAccessKey" }}
{{- $_ := set $passwords . (get $old . | b64dec | default (randAlphaNum 32)) }}
{{- end }}
{{- $rabbitmq := include "tenfold.name" (list . "rabbitmq") }}
apiVersion: v1
kind: Secret
{{ include "tenfold.metadata" $this }}
stringData:
  {{- toYaml $passwords | nindent 2 }}
  accessKeyId: tenfold
  amqpUrl: amqp://coordinator:{{ $passwords.coordinatorPassword }}@{{ $rabbitmq }}
  workerAmqpUrl: amqp://worker:{{ $passwords.workerPassword }}@{{ $rabbitmq }}
  redisUrl: redis://:{{ $passwords.redisPassword }}@{{ include "tenfold.name" (list . "redis") }}
  redis.conf: |
    dir /data
    appendonly yes
    appendfsync always
    maxmemory-policy noeviction
    requirepass {{ $passwords.redisPassword }}
  rabbitmq.conf: |
    load_definitions = /config/definitions.json
  definitions.json: |
    {
      "vhosts": [{"name": "/"}],
      "users": [
        {"name": "coordinator", "password": "{{ $passwords.coordinatorPassword }}", "tags": []},
        {"name": "worker", "password": "{{ $passwords.workerPassword }}", "tags": []}
      ],
      "permissions": [
        {"user": "coordinator", "vhost": "/", "configure": "^tenfold\\.", "write": "^amq\\.default$", "read": "^tenfold\\."},
        {"user": "worker", "vhost": "/", "configure": "^$", "write": "^$", "read": "^tenfold\\."}
      ]
    }
{{- end }}
