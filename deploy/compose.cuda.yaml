# Puts the worker of compose.yaml on a GPU.
services:
  worker:
    build: { target: cuda }
    environment:
      SLIPSTREAM_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }
