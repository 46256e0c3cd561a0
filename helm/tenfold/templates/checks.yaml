{{- /* Checks on combinations of values, which the schema cannot express. This file renders nothing. */}}
{{- range $component, $values := include "tenfold.pools" . | fromJson }}
{{- $in := eq $component "worker" | ternary "" (printf "in pools.%s, " (trimPrefix "worker-" $component)) }}
{{- if and .autoscaling.enabled (le (int .autoscaling.holdSeconds) (int .worker.coldStartSeconds)) }}
{{- fail (print $in "autoscaling.holdSeconds must exceed worker.coldStartSeconds, or workers are removed before they have proved anything") }}
{{- end }}
{{- if gt (int .autoscaling.minReplicas) (int .autoscaling.maxReplicas) }}
{{- fail (print $in "autoscaling.minReplicas must not exceed autoscaling.maxReplicas") }}
{{- end }}
{{- if and .autoscaling.enabled (not .autoscaling.minReplicas) (join "," .worker.kinds | contains "-post") }}
{{- fail (print $in "workers that prove a PoSt need autoscaling.minReplicas, since a PoSt cannot wait for a worker to start") }}
{{- end }}
{{- if and (eq .keys.from "present") (eq .worker.cache.accessMode "PerPod") (not .worker.cache.volume) }}
{{- fail (print $in "keys.from=present needs a worker.cache that outlives its pods, and PerPod starts empty") }}
{{- end }}
{{- $own := .autoscaling }}
{{- range $key := list "clearWithin" "targetWait" }}
{{- if ne (get $own $key) (get $.Values.autoscaling $key) }}
{{- fail (print $in "autoscaling." $key " cannot be set, since it is the coordinators' setting") }}
{{- end }}
{{- end }}
{{- end }}
{{- with .Values }}
{{- if and .anonymous (or (.httpRoute).enabled .ingress.enabled (ne .coordinator.service.type "ClusterIP")) }}
{{- fail "anonymous would make everyone outside the cluster an admin: use tokens with an HTTPRoute, an Ingress, a NodePort or a LoadBalancer" }}
{{- end }}
{{- if and .ingress.enabled (not .ingress.host) }}
{{- fail "ingress.enabled needs ingress.host" }}
{{- end }}
{{- if and (.httpRoute).enabled (not .httpRoute.parentRefs) }}
{{- fail "httpRoute.enabled needs httpRoute.parentRefs" }}
{{- end }}
{{- if and (eq .keys.from "generate") (not .keys.test) }}
{{- fail "keys.from=generate makes test keys, whose proofs the chain rejects: set keys.test to accept that" }}
{{- end }}
{{- if and (eq .keys.from "present") (not .coordinator.keysVolume) }}
{{- fail "keys.from=present needs coordinator.keysVolume" }}
{{- end }}
{{- end }}
