{{- if not .Values.redis.urlSecret }}
{{- if le (include "slipstream.quotasInRedis" . | float64) 1.0 }}
  {{- fail "redis.maxMemory must be more than gateway.flags.batch-quota, or one tenant can fill Redis" }}
{{- end }}
{{- $self := dict "root" . "component" "redis" "settings" .Values.redis "port" 6379 }}
{{- include "slipstream.brokerService" $self }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "slipstream.metadata" $self | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "slipstream.name" . }}-redis
  selector:
    matchLabels:
      {{- include "slipstream.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "slipstream.selector" $self | nindent 8 }}
    spec:
      {{- include "slipstream.podBasics" $self | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote .Values.redis.image }}
          {{- include "slipstream.containerBasics" $self | nindent 10 }}
          command: [redis-server]
          # Batches need a Redis that persists, and that never evicts.
          args: [
            --bind, 0.0.0.0, --requirepass, "$(REDISCLI_AUTH)", --dir, /data, --save, "",
            --appendonly, "yes", --maxmemory-policy, noeviction, --maxmemory, {{ quote .Values.redis.maxMemory }},
          ]
          env:
            {{- include "slipstream.passwordVariable" (list . "redis" "REDISCLI_AUTH") | nindent 12 }}
          ports:
            - { name: redis, containerPort: 6379 }
          # While it replays its file it is live, and answers a ping with an error.
          readinessProbe:
            exec: { command: [sh, -c, 'redis-cli -h "$HOSTNAME" ping | grep -q PONG'] }
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: { port: redis }
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.redis.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ quote .Values.redis.storage }} }
{{- end }}
