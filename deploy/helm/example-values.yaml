# A large model on GPUs, with a draft worker and autoscaling, beside a small one on CPUs.
images:
  cpu: registry.example.com/slipstream-cpu:0.1.0
  cuda: registry.example.com/slipstream-cuda:0.1.0

huggingFace:
  tokenSecret: hugging-face

modelCache:
  persistentVolumeClaim: { claimName: models }

models:
  large:
    model: meta-llama/Llama-3.1-8B-Instruct
    device: cuda
    replicas: 2
    flags: { quantize: fp8, max-model-len: 32768 }
    autoscaling: { enabled: true, maxReplicas: 8, sequencesPerWorker: 128 }
    draft:
      model: meta-llama/Llama-3.2-1B-Instruct
      device: cuda
  small:
    model: HuggingFaceTB/SmolLM2-360M-Instruct
    name: small
    flags: { quantize: int8 }

monitoring:
  serviceMonitor: true
  alerts: true
  dashboard: true
  prometheusUrl: http://prometheus-operated.monitoring:9090
