"""A worker's model calls, made by processes of their own, which are added under load.

litellm spends more time on a turn than all of rlmd does. Kept out of the worker, it does not hold
the interpreter lock that every run needs, and the worker's limits and embedder still exist once.
"""

from rlmd_worker.models.pooled.pool import pooled_models
from rlmd_worker.models.pooled.server import CallServer

__all__ = ["CallServer", "pooled_models"]
