{{- if not .Values.nats.urlSecret }}
{{- $self := dict "root" . "component" "nats" "settings" .Values.nats "port" 4222 }}
{{- include "slipstream.brokerService" $self }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "slipstream.metadata" $self | nindent 2 }}
data:
  nats.conf: |
    listen: "0.0.0.0:4222"
    http: "0.0.0.0:8222"
    authorization { user: default, password: $QUOTED_PASSWORD }
---
# Not a Deployment, whose rollout would split the cluster between two servers for a while.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "slipstream.metadata" $self | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "slipstream.name" . }}-nats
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
        - name: nats
          image: {{ quote .Values.nats.image }}
          {{- include "slipstream.containerBasics" $self | nindent 10 }}
          command: [nats-server, --config, /etc/nats/nats.conf]
          env:
            {{- include "slipstream.passwordVariable" (list . "nats" "PASSWORD") | nindent 12 }}
            # NATS parses a variable's value, and would take one that starts with a digit for a number.
            - { name: QUOTED_PASSWORD, value: '"$(PASSWORD)"' }
          ports:
            - { name: nats, containerPort: 4222 }
            - { name: monitor, containerPort: 8222 }
          readinessProbe:
            httpGet: { path: /healthz, port: monitor }
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: monitor }
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - { name: config, mountPath: /etc/nats, readOnly: true }
      volumes:
        - { name: config, configMap: { name: {{ include "slipstream.name" . }}-nats } }
{{- end }}
