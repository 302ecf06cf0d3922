# A cluster on one machine. From this folder:
#
#   for name in API_KEY OPERATOR_KEY BROKER_PASSWORD; do echo "$name=$(openssl rand -hex 24)"; done > .env
#   docker compose up --build
#
# MODEL chooses the model. For a GPU, add `--file compose.yaml --file compose.cuda.yaml` before `up`.
name: slipstream

x-confined: &confined
  user: "1000:1000"
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  restart: unless-stopped

x-slipstream: &slipstream
  <<: *confined
  build: { context: .., dockerfile: deploy/docker/Dockerfile, target: cpu }
  # Five seconds more than a drain takes by default.
  stop_grace_period: 30s
  healthcheck:
    test: [CMD, node, -e, "fetch(`http://$${process.env.HOSTNAME}:8000/readyz`).then(({ ok }) => process.exit(+!ok))"]
    interval: 10s
    start_period: 1h

x-brokers: &brokers
  SLIPSTREAM_NATS: nats://default:${BROKER_PASSWORD:?set it in .env}@nats
  SLIPSTREAM_REDIS: redis://default:${BROKER_PASSWORD}@redis

services:
  gateway:
    <<: *slipstream
    command: [gateway, --host=0.0.0.0]
    environment:
      <<: *brokers
      SLIPSTREAM_API_KEY: ${API_KEY:?set it in .env}
      SLIPSTREAM_OPERATOR_KEY: ${OPERATOR_KEY:?set it in .env}
    ports: ["127.0.0.1:8000:8000", "127.0.0.1:50051:50051"]

  worker:
    <<: *slipstream
    command: [worker, "${MODEL:-HuggingFaceTB/SmolLM2-360M-Instruct}", --host=0.0.0.0]
    environment:
      <<: *brokers
      HF_TOKEN: ${HF_TOKEN-}
      HF_ENDPOINT: ${HF_ENDPOINT-}
    volumes: [models:/models]

  nats:
    <<: *confined
    image: nats:2.11-alpine
    entrypoint: [nats-server]
    command: [--addr, 0.0.0.0, --user, default, --pass, "${BROKER_PASSWORD}"]

  redis:
    <<: *confined
    image: redis:8-alpine
    # The image's own user, who owns /data.
    user: "999:1000"
    entrypoint: [redis-server]
    command: [--bind, 0.0.0.0, --requirepass, "${BROKER_PASSWORD}", --dir, /data, --save, "", --appendonly, "yes"]
    volumes: [redis:/data]

volumes:
  models:
  redis:
