{{- range $key, $worker := include "slipstream.models" . | fromJson }}
{{- if $worker.autoscaling.enabled }}
{{- $series := printf "{%s, gen_ai_request_model=%q}" (include "slipstream.series" $) $worker.name }}
{{- $metadata := include "slipstream.metadata" (dict "root" $ "component" "worker" "key" $key) }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- $metadata | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ (fromYaml $metadata).name }}
  # Never none: a request for a model with no worker is refused, so nothing would wait to bring one back.
  minReplicaCount: {{ $worker.replicas }}
  maxReplicaCount: {{ $worker.autoscaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # One at a time, since each takes its cache with it.
        scaleDown:
          policies: [{ type: Pods, value: 1, periodSeconds: 60 }]
  triggers:
    # Rows are left out here, since even a small batch fills every free slot.
    - type: prometheus
      name: sequences
      metadata:
        serverAddress: {{ quote $.Values.monitoring.prometheusUrl }}
        query: {{ printf "sum(slipstream_requests_running%[1]s - slipstream_batch_running%[1]s + slipstream_requests_waiting%[1]s)" $series | quote }}
        threshold: {{ int $worker.autoscaling.sequencesPerWorker | quote }}
    # Every gateway reports the whole backlog.
    - type: prometheus
      name: backlog
      metadata:
        serverAddress: {{ quote $.Values.monitoring.prometheusUrl }}
        query: {{ printf "max(slipstream_batch_backlog%s)" $series | quote }}
        threshold: {{ int $worker.autoscaling.rowsPerWorker | quote }}
{{- end }}
{{- end }}
