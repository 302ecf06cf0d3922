{{- $gateways := dict "root" . "component" "gateway" }}
{{- $tls := not (empty .Values.tlsSecret) }}
apiVersion: v1
kind: Service
metadata:
  {{- include "slipstream.metadata" (dict "root" .) | nindent 2 }}
  annotations: {{ toJson .Values.gateway.service.annotations }}
spec:
  type: {{ .Values.gateway.service.type }}
  selector:
    {{- include "slipstream.selector" $gateways | nindent 4 }}
  ports:
    - { name: http, port: 8000, appProtocol: {{ ternary "https" "http" $tls }} }
    - { name: grpc, port: 50051, appProtocol: {{ ternary "https" "kubernetes.io/h2c" $tls }} }
---
# Its name resolves to every ready gateway, so that a gRPC client can spread its calls over them.
apiVersion: v1
kind: Service
metadata:
  {{- include "slipstream.metadata" (merge (dict "suffix" "gateways") $gateways) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "slipstream.selector" $gateways | nindent 4 }}
  ports:
    - { name: gateway-http, port: 8000 }
    - { name: grpc, port: 50051 }
---
# Prometheus finds the workers and draft workers here. They take their work from NATS.
apiVersion: v1
kind: Service
metadata:
  {{- include "slipstream.metadata" (dict "root" . "suffix" "workers") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "slipstream.selector" (dict "root" .) | nindent 4 }}
    slipstream/runs-model: "true"
  ports:
    - { name: worker-http, port: 8000 }
