{{/* Helpers that concern one component take (list $ COMPONENT). */}}

{{/* The start of every object's name. Its 40 characters leave room, within Kubernetes' 63, for a
component's name and a StatefulSet's revision. */}}
{{- define "tenfold.prefix" -}}
{{- $name := contains "tenfold" .Release.Name | ternary .Release.Name (print .Release.Name "-tenfold") -}}
{{- if gt (len $name) 40 -}}
{{- $name = printf "%s-%s" (trunc 31 $name) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "tenfold.name" -}}
{{ include "tenfold.prefix" (first .) }}-{{ last . }}
{{- end }}

{{- define "tenfold.selector" -}}
app.kubernetes.io/name: tenfold
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "tenfold.labels" -}}
{{- $ := first . -}}
{{ include "tenfold.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
helm.sh/chart: {{ $.Chart.Name }}-{{ $.Chart.Version }}
{{- end }}

{{/* A pod's labels. The chart's own win, since its selectors depend on them. */}}
{{- define "tenfold.podLabels" -}}
{{- $ := first . -}}
{{- $labels := merge (include "tenfold.labels" . | fromYaml) ((get $.Values (last .)).podLabels | default dict) -}}
{{- if and (eq (last .) "coordinator") $.Values.store.ambientCredentials (hasPrefix "az://" $.Values.store.url) -}}
{{- /* AKS gives its workload identity only to pods that have this label. */ -}}
{{- $labels = merge $labels (dict "azure.workload.identity/use" "true") -}}
{{- end -}}
{{- toYaml $labels -}}
{{- end }}

{{/* The values as each set of workers sees them, by its component: `worker`, and `worker-NAME` for
each pool. A set's own values are under `worker`, and under its component too. */}}
{{- define "tenfold.pools" -}}
{{- $pools := dict "worker" dict -}}
{{- range $name, $pool := .Values.pools -}}
{{- $_ := set $pools (print "worker-" $name) ($pool | default dict) -}}
{{- end -}}
{{- range $component, $pool := $pools -}}
{{- $values := mergeOverwrite (deepCopy (omit $.Values "pools")) (deepCopy $pool) -}}
{{- $_ := set $values.worker "kinds" ($values.worker.kinds | default (list "porep")) -}}
{{- $_ := set $pools $component (set $values $component $values.worker) -}}
{{- end -}}
{{- toJson $pools -}}
{{- end }}

{{/* The kinds that a component needs keys of, with commas between them. Coordinators need all. */}}
{{- define "tenfold.kinds" -}}
{{- $kinds := (get (first .).Values (last .)).kinds | default list -}}
{{- if not $kinds -}}
{{- range include "tenfold.pools" (first .) | fromJson -}}
{{- $kinds = concat $kinds .worker.kinds -}}
{{- end -}}
{{- end -}}
{{- uniq $kinds | join "," -}}
{{- end }}

{{/* The component of a set of workers' shared cache. */}}
{{- define "tenfold.cache" -}}
cache{{ trimPrefix "worker" (last .) }}
{{- end }}

{{/* The access mode of a set of workers' cache, or PerPod. values.yaml explains the choice. */}}
{{- define "tenfold.cacheMode" -}}
{{- $ := first . -}}
{{- $cache := $.Values.worker.cache -}}
{{- if $cache.accessMode -}}
{{- $cache.accessMode -}}
{{- else -}}
{{- $claim := lookup "v1" "PersistentVolumeClaim" $.Release.Namespace (include "tenfold.name" (list $ (include "tenfold.cache" .))) -}}
{{- if eq (dig "status" "phase" "" $claim) "Bound" -}}
{{- first $claim.spec.accessModes -}}
{{- else -}}
{{- or $cache.storageClassName (eq $.Values.keys.from "present") | empty | ternary "PerPod" "ReadWriteMany" -}}
{{- end -}}
{{- end -}}
{{- end }}

{{/* An object's metadata. The labels come last, so that the caller can append more. */}}
{{- define "tenfold.metadata" -}}
metadata:
  name: {{ include "tenfold.name" . }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels:
    {{- include "tenfold.labels" . | nindent 4 }}
{{- end }}

{{- define "tenfold.url" -}}
http://{{ include "tenfold.name" (list . "coordinator") }}.{{ .Release.Namespace }}.svc:{{ .Values.coordinator.service.port }}
{{- end }}

{{/* The name and key of an entry of `secrets`. Takes (list $ ENTRY). */}}
{{- define "tenfold.secret" -}}
{{- $ := first . -}}
{{- $entry := get $.Values.secrets (last .) -}}
{{- if and $.Values.trial.enabled (not (has (last .) (list "tokens" "workerToken" "viewerToken"))) -}}
{{- $entry = dict "name" (include "tenfold.name" (list $ "trial")) "key" (last .) -}}
{{- end -}}
{{- dict "name" ($entry.name | default $.Values.secrets.name) "key" $entry.key | toJson -}}
{{- end }}

{{/* An environment variable whose value is an entry of `secrets`. Takes (list $ VARIABLE ENTRY). */}}
{{- define "tenfold.secretEnv" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef: {{ include "tenfold.secret" (list (first .) (last .)) }}
{{- end }}

{{- define "tenfold.env" -}}
{{- $kinds := include "tenfold.kinds" . -}}
{{- with first . -}}
- {name: TENFOLD_LOG, value: {{ .Values.logs.level | quote }}}
- {name: TENFOLD_LOG_FORMAT, value: {{ .Values.logs.format | quote }}}
- {name: TENFOLD_SECTOR_SIZE, value: {{ join "," .Values.sectorSizes | quote }}}
{{- if ne $kinds "porep" }}
- {name: TENFOLD_KIND, value: {{ quote $kinds }}}
{{- end }}
- {name: TENFOLD_KEYS, value: /var/lib/tenfold/keys}
- {name: TENFOLD_TEST_KEYS, value: {{ .Values.keys.test | quote }}}
{{- if eq .Values.keys.from "fetch" }}
- {name: TENFOLD_FETCH_KEYS, value: "true"}
{{- with .Values.keys.source }}
- {name: TENFOLD_KEY_SOURCE, value: {{ quote . }}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* What the restricted Pod Security Standard asks of a pod. Takes the user's id. */}}
{{- define "tenfold.podSecurity" -}}
automountServiceAccountToken: false
# Service links would add variables that begin with TENFOLD_, and could be taken for settings.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ . }}
  runAsGroup: {{ . }}
  fsGroup: {{ . }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "tenfold.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "tenfold.image" -}}
{{- $image := (get (first .).Values (last .)).image -}}
image: "{{ $image.repository }}:{{ $image.tag | default (first .).Chart.AppVersion }}"
imagePullPolicy: {{ $image.pullPolicy }}
{{ include "tenfold.containerSecurity" . }}
{{- end }}

{{/* What a coordinator's pod and a worker's have in common. */}}
{{- define "tenfold.pod" -}}
{{- $ := first . -}}
{{- $component := . -}}
{{- $own := get $.Values (last .) -}}
{{ include "tenfold.podSecurity" 65532 }}
{{- with $.Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- range $field := list "serviceAccountName" "runtimeClassName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $own $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- if eq $.Values.keys.from "generate" }}
# Test keys come from a fixed seed, so all pods get the same key. Each volume generates it once.
initContainers:
  {{- range $kind := include "tenfold.kinds" $component | splitList "," }}
  {{- range $.Values.sectorSizes }}
  {{- $key := eq $kind "porep" | ternary . (print $kind "-" .) }}
  - name: key-{{ lower $key }}
    {{- include "tenfold.image" $component | nindent 4 }}
    command: [sh, -c, 'test -e "$0" || { tenfold "$@" && touch "$0"; }', /var/lib/tenfold/made-{{ $key }}]
    args:
      - keys
      - generate-test
      {{- if ne $kind "porep" }}
      - --kind={{ $kind }}
      {{- end }}
      - --sector-size={{ . }}
      - --keys=/var/lib/tenfold/keys
      - --cache-dir=/var/lib/tenfold/cache
      - --cpu
    resources: {{ toJson $own.resources }}
    volumeMounts:
      - {name: data, mountPath: /var/lib/tenfold}
      - {name: tmp, mountPath: /tmp}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
