"""Skills that tenants have uploaded."""

from functools import lru_cache
from typing import Any, Literal

from pydantic import BaseModel
from redis import Redis

from rlmd.contract.skills import Skill, parse_skill
from rlmd.errors import Conflict, NotFound
from rlmd.store.erasure import note_deletion
from rlmd.store.vital import VitalWrites, write_vital

MAX_TENANT_SKILLS = 200


class _StoredSkill(BaseModel):
    format: Literal[1] = 1
    markdown: str


class Skills:
    """Each tenant's own skills, which replace installed ones of the same name."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def uploaded_by(self, tenant: str) -> dict[str, Skill]:
        stored: Any = self._redis.hvals(_key(tenant))
        return {skill.name: skill for skill in map(_open, stored)}

    def upload(self, tenant: str, markdown: str) -> Skill:
        skill, own = parse_skill(markdown), self.uploaded_by(tenant)
        if skill.name not in own and len(own) >= MAX_TENANT_SKILLS:
            raise Conflict(f"A tenant may keep {MAX_TENANT_SKILLS} skills.")
        with self._redis.pipeline() as transaction:
            stored = _StoredSkill(markdown=markdown).model_dump_json()
            transaction.hset(_key(tenant), skill.name, stored)
            if skill.name in own:
                note_deletion(transaction)
            transaction.execute()
        return skill

    def delete(self, tenant: str, name: str) -> None:
        def decide(writes: VitalWrites) -> None:
            if not writes.watch_field(_key(tenant), name):
                raise NotFound(f"Your tenant has uploaded no skill {name[:80]!r}.")
            writes.hdel(_key(tenant), name)
            note_deletion(writes)

        write_vital(self._redis, decide)


def _key(tenant: str) -> str:
    return f"rlmd:skills:{tenant}"


@lru_cache(maxsize=1000)
def _open(stored: bytes) -> Skill:
    return parse_skill(_StoredSkill.model_validate_json(stored).markdown)
