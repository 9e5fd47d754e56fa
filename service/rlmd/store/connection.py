"""Connecting to Redis."""

import os

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from rlmd.errors import SetupError
from rlmd.settings import Settings

SOCKET_NAME = "redis.sock"
MAX_CONNECTIONS = 64


def connect(settings: Settings) -> redis.Redis:
    """A client for `RLMD_REDIS_URL`, or for the private Redis of `rlmd serve`."""
    url = settings.redis_url.get_secret_value() if settings.redis_url else _private_url(settings)
    try:
        pool = redis.BlockingConnectionPool.from_url(
            url,
            max_connections=MAX_CONNECTIONS,
            socket_connect_timeout=2,
            socket_timeout=5,
            # One retry replaces a connection that died with an earlier Redis.
            retry=Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
        )
    except ValueError:
        raise SetupError("Set RLMD_REDIS_URL to a redis://, rediss:// or unix:// URL.") from None
    return redis.Redis(connection_pool=pool)


def _private_url(settings: Settings) -> str:
    try:
        folder = os.open(settings.redis_folder, os.O_PATH)
    except OSError:
        raise SetupError("Set RLMD_REDIS_URL, or use `rlmd serve`, which starts Redis.") from None
    # A socket's path may have 107 bytes, and the data folder's may be longer.
    return f"unix:///proc/self/fd/{folder}/{SOCKET_NAME}"
