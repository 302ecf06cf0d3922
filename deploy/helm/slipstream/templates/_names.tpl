{{/* What every object's name starts with. It leaves room for a model's key, and for what KEDA and Kubernetes add. */}}
{{- define "slipstream.name" -}}
{{- $name := contains "slipstream" .Release.Name | ternary .Release.Name (printf "%s-slipstream" .Release.Name) }}
{{- if gt (len $name) 30 }}
{{- $name = printf "%s-%s" (trunc 23 $name | trimSuffix "-") (sha256sum $name | trunc 6) }}
{{- end }}
{{- $name }}
{{- end }}

{{/* Takes `root`, and optionally `component` and a model's `key`. */}}
{{- define "slipstream.selector" -}}
app.kubernetes.io/name: slipstream
app.kubernetes.io/instance: {{ quote .root.Release.Name }}
{{- with .component }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- with .key }}
slipstream/model: {{ quote . }}
{{- end }}
{{- end }}

{{/* The name and labels of an object. Takes what the selector does, and a `suffix` where the component is not that. */}}
{{- define "slipstream.metadata" -}}
name: {{ list (include "slipstream.name" .root) (.suffix | default .component) .key | compact | join "-" }}
namespace: {{ quote .root.Release.Namespace }}
labels:
  {{- include "slipstream.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ quote .root.Chart.AppVersion }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
  {{- with .labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* The PromQL matchers of this release's series. */}}
{{- define "slipstream.series" -}}
namespace={{ quote .Release.Namespace }}, job={{ quote .Release.Name }}
{{- end }}
