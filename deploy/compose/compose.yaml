name: rlmd

x-unprivileged: &unprivileged
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-rlmd: &rlmd
  <<: *unprivileged
  build:
    context: ../..
    args:
      TORCH_INDEX_URL: ${TORCH_INDEX_URL:-}
  read_only: true
  tmpfs: [/tmp]
  stop_grace_period: 20s
  env_file: .env
  environment:
    RLMD_CONFIG: /etc/rlmd/rlmd.toml
    RLMD_API_KEY: ${RLMD_API_KEY:?set it in .env}
    RLMD_REDIS_URL: redis://default:${REDIS_PASSWORD:?set it in .env}@redis:6379
    RLMD_QDRANT_URL: http://qdrant:6333
  volumes:
    # Scratch space shares the volume, so that an upload is linked into a run and not copied.
    - blobs:/var/lib/rlmd
    - ./config:/etc/rlmd:ro
  networks: [default, backing]
  depends_on:
    redis: {condition: service_healthy}
    qdrant: {condition: service_started}

services:
  api:
    <<: *rlmd
    command: [api, --host, 0.0.0.0]
    ports: ["${LISTEN:-127.0.0.1:8000}:8000"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/readyz')
      interval: 10s
      timeout: 5s
      start_period: 3m

  worker:
    <<: *rlmd
    command: [worker]
    deploy:
      replicas: ${WORKERS:-2}
      resources:
        limits:
          memory: ${WORKER_MEMORY:-6g}

  redis:
    <<: *unprivileged
    image: redis:7.2
    user: redis
    read_only: true
    command:
      - redis-server
      - --requirepass
      - ${REDIS_PASSWORD:?set it in .env}
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory-policy
      - noeviction
      - --hash-max-ziplist-value
      - "1024"
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    volumes: ["redis:/data"]
    networks: [backing]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      start_period: 1m

  qdrant:
    <<: *unprivileged
    image: qdrant/qdrant:v1.21.0-unprivileged
    environment:
      QDRANT__SERVICE__API_KEY: ${RLMD_QDRANT_API_KEY:?set it in .env}
      QDRANT__TELEMETRY_DISABLED: "true"
    volumes: ["qdrant:/qdrant/storage"]
    networks: [backing]

networks:
  backing:
    internal: true

volumes:
  blobs:
  redis:
  qdrant:
