{{- $monitoring := .Values.monitoring }}
{{- if and $monitoring.alerts (not $monitoring.serviceMonitor) }}
  {{- fail "monitoring.alerts needs monitoring.serviceMonitor" }}
{{- end }}
{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "slipstream.metadata" (dict "root" . "labels" $monitoring.labels) | nindent 2 }}
spec:
  # The alerts, the scalers and the dashboard find a release by its `job`.
  jobLabel: app.kubernetes.io/instance
  selector:
    matchLabels:
      {{- include "slipstream.selector" (dict "root" .) | nindent 6 }}
  endpoints:
    - port: worker-http
      interval: 15s
    - port: gateway-http
      interval: 15s
      {{- if .Values.tlsSecret }}
      scheme: https
      # Pods are scraped by their addresses, which the certificate does not name.
      tlsConfig: { insecureSkipVerify: true }
      {{- end }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "slipstream.metadata" (dict "root" . "suffix" "dashboard" "labels" (dict "grafana_dashboard" "1")) | nindent 2 }}
data:
  slipstream.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
