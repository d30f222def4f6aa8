# Put POSTGRES_PASSWORD, REDIS_PASSWORD and REWARDSMITH_TOKEN in .env; see docs/deployment.md.
name: rewardsmith

x-store: &store
  REWARDSMITH_DATABASE_URL: postgresql://rewardsmith:${POSTGRES_PASSWORD:?set it in .env}@postgres/rewardsmith
  REWARDSMITH_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  REWARDSMITH_ALLOW: ${REWARDSMITH_ALLOW:-}
  REWARDSMITH_ALLOW_UNCONFINED_UPLOADS: ${REWARDSMITH_ALLOW_UNCONFINED_UPLOADS:-}
  REWARDSMITH_LOG_LEVEL: ${REWARDSMITH_LOG_LEVEL:-}

x-rewardsmith: &rewardsmith
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
  environment: *store
  networks: [inside]
  volumes: ["artifacts:/data/artifacts"]

x-probe: &probe
  interval: 30s
  timeout: 20s
  start_period: 60s

x-simulate: &simulate
  <<: *rewardsmith
  command: [worker, --queue, simulate]
  volumes: ["artifacts:/data/artifacts", "kernels:/data/cache"]
  healthcheck:
    <<: *probe
    test: [CMD, rewardsmith, worker, --probe, --queue, simulate]

services:
  api:
    <<: *rewardsmith
    command: [serve, --no-workers, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *store
      REWARDSMITH_TOKEN: ${REWARDSMITH_TOKEN:?set it in .env}
    networks: [inside, outside]
    ports: ["127.0.0.1:${REWARDSMITH_PORT:-8000}:8000"]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/healthz')"]

  # The only service that holds the providers' keys. It runs no generated code.
  design:
    <<: *rewardsmith
    command: [worker, --queue, design]
    environment:
      <<: *store
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
      REWARDSMITH_CONTEXT_TOKENS: ${REWARDSMITH_CONTEXT_TOKENS:-}
      # With no value, a variable is passed on only if it is set.
      ANTHROPIC_BASE_URL:
      OPENAI_BASE_URL:
    networks: [inside, outside]
    volumes: ["artifacts:/data/artifacts", "models:/data/models"]
    healthcheck:
      <<: *probe
      test: [CMD, rewardsmith, worker, --probe, --queue, design]

  check:
    <<: *rewardsmith
    command: [worker, --queue, check]
    healthcheck:
      <<: *probe
      test: [CMD, rewardsmith, worker, --probe, --queue, check]

  # One core each: docker compose up --scale simulate=8
  simulate:
    <<: *simulate
    environment:
      <<: *store
      REWARDSMITH_DEVICE: cpu
      REWARDSMITH_SIMULATORS: "1"

  # One simulator on each GPU: docker compose --profile gpu up --scale simulate=0
  simulate-gpu:
    <<: *simulate
    profiles: [gpu]
    environment:
      <<: *store
      REWARDSMITH_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: rewardsmith
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    command: [postgres, -c, max_connections=300]
    networks: [inside]
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, rewardsmith]
      interval: 5s
      retries: 12

  # It keeps nothing: the database owns the state, and lost messages are sent again.
  redis:
    image: redis:7
    restart: unless-stopped
    user: redis
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    command: [sh, -c, 'exec redis-server --save "" --requirepass "$$REDISCLI_AUTH"']
    networks: [inside]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      retries: 12

networks:
  inside: {internal: true} # the services that run generated code have no other
  outside:

volumes:
  artifacts:
  database:
  kernels:
  models:
