{{- if .Values.ingress.enabled }}
{{- $this := list . "coordinator" }}
{{- $own := .Values.ingress }}
{{- /* The timeouts exceed the longest long poll, 300 s. The proxy need not buffer a request, because
the coordinator writes it to disk itself. */}}
{{- $sizing := dict
  "nginx.ingress.kubernetes.io/proxy-body-size" (printf "%dm" (int .Values.coordinator.maxBodyMiB))
  "nginx.ingress.kubernetes.io/proxy-request-buffering" "off"
  "nginx.ingress.kubernetes.io/proxy-read-timeout" "360"
  "nginx.ingress.kubernetes.io/proxy-send-timeout" "360"
}}
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "tenfold.metadata" $this }}
  annotations: {{ mergeOverwrite $sizing $own.annotations | toJson }}
spec:
  {{- with $own.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $own.tlsSecretName }}
  tls:
    - hosts: [{{ quote $own.host }}]
      secretName: {{ quote . }}
  {{- end }}
  rules:
    - host: {{ quote $own.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "tenfold.name" $this }}
                port: {name: http}
{{- end }}
