"""The `$lakehouse` input: Delta tables and files that stay where they are."""

from rlmd_worker.sources.lakehouse.connection import Lakehouse

__all__ = ["Lakehouse"]
