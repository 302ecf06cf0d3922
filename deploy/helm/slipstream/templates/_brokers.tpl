{{/* A variable from a Secret. Takes the variable's name, the Secret's, and the item's. */}}
{{- define "slipstream.secretVariable" -}}
- name: {{ index . 0 }}
  valueFrom:
    secretKeyRef: { name: {{ index . 1 | quote }}, key: {{ index . 2 }} }
{{- end }}

{{/* The included broker's password. Takes the root, `nats` or `redis`, and the variable's name. */}}
{{- define "slipstream.passwordVariable" -}}
{{- $broker := index . 1 }}
{{- $own := (get (first .).Values $broker).passwordSecret }}
{{- $source := empty $own | ternary (list (include "slipstream.name" (first .)) (printf "%s-password" $broker)) (list $own "password") }}
{{- include "slipstream.secretVariable" (prepend $source (last .)) }}
{{- end }}

{{/* SLIPSTREAM_NATS or SLIPSTREAM_REDIS. Takes the root, and `nats` or `redis`. */}}
{{- define "slipstream.brokerVariables" -}}
{{- $root := first . }}
{{- $broker := last . }}
{{- with (get $root.Values $broker).urlSecret }}
{{- include "slipstream.secretVariable" (list (printf "SLIPSTREAM_%s" (upper $broker)) . "url") }}
{{- else }}
{{- include "slipstream.passwordVariable" (list $root $broker (printf "%s_PASSWORD" (upper $broker))) }}
- name: SLIPSTREAM_{{ upper $broker }}
  value: {{ $broker }}://default:$({{ upper $broker }}_PASSWORD)@{{ include "slipstream.name" $root }}-{{ $broker }}
{{- end }}
{{- end }}

{{/* How many tenants' batch quotas the included Redis holds, which need not be a whole number. */}}
{{- define "slipstream.quotasInRedis" -}}
{{- $size := .Values.redis.maxMemory }}
{{- $gibibytes := divf (regexFind "[0-9]+" $size) (hasSuffix "mb" $size | ternary 1024 1) }}
{{- divf $gibibytes (get .Values.gateway.flags "batch-quota") }}
{{- end }}

{{/* Takes `root`, `component` and `port`. */}}
{{- define "slipstream.brokerService" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "slipstream.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "slipstream.selector" . | nindent 4 }}
  ports:
    - { name: tcp-{{ .component }}, port: {{ .port }} }
{{- end }}
