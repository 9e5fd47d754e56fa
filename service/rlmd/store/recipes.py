"""A tenant's recipes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from redis import Redis

from rlmd.contract.recipes import Recipe
from rlmd.contract.run import Page
from rlmd.errors import Conflict, NotFound
from rlmd.store.erasure import note_deletion
from rlmd.store.vital import VitalWrites, write_vital

MAX_RECIPES = 10_000


@dataclass(frozen=True)
class Recipes:
    """One tenant's recipes, kept in Redis."""

    redis: Redis
    tenant: str

    @property
    def _key(self) -> str:
        return f"rlmd:recipes:{self.tenant}"

    @property
    def _names(self) -> str:
        return f"rlmd:recipe-names:{self.tenant}"

    def get(self, id_or_name: str) -> Recipe:
        recipe_id: Any = self.redis.hget(self._names, id_or_name) or id_or_name
        return _opened(self.redis.hget(self._key, recipe_id), id_or_name)

    def page(self, cursor: str | None, limit: int) -> Page[Recipe]:
        ids: Any = self.redis.hkeys(self._key)
        older = sorted((each for each in ids if not cursor or each < cursor.encode()), reverse=True)
        stored: Any = self.redis.hmget(self._key, older[:limit]) if older else []
        items = [Recipe.model_validate_json(each) for each in stored if each]
        return Page(items=items, next=older[limit - 1] if older[limit:] else None)

    def add(self, recipe: Recipe) -> Recipe:
        if self.redis.hlen(self._key) >= MAX_RECIPES:
            raise Conflict(f"A tenant may keep {MAX_RECIPES:,} recipes.")
        return write_vital(self.redis, lambda writes: self._write(writes, None, recipe))

    def change(self, id_or_name: str, changed: Callable[[Recipe], Recipe]) -> Recipe:
        def decide(writes: VitalWrites) -> Recipe:
            current = self._watched(writes, id_or_name)
            return self._write(writes, current.name, changed(current))

        return write_vital(self.redis, decide)

    def delete(self, id_or_name: str, writes: VitalWrites) -> Recipe:
        recipe = self._watched(writes, id_or_name)
        writes.hdel(self._key, recipe.id)
        if recipe.name:
            writes.hdel(self._names, recipe.name)
        note_deletion(writes)
        return recipe

    def _watched(self, writes: VitalWrites, id_or_name: str) -> Recipe:
        recipe_id = writes.watch_field(self._names, id_or_name).decode() or id_or_name
        return _opened(writes.watch_field(self._key, recipe_id), id_or_name)

    def _write(self, writes: VitalWrites, old_name: str | None, recipe: Recipe) -> Recipe:
        if recipe.name and recipe.name != old_name:
            holder = writes.watch_field(self._names, recipe.name).decode()
            if holder and self.redis.hexists(self._key, holder):
                raise Conflict(f"Another recipe is named {recipe.name}.")
        if old_name:
            writes.hdel(self._names, old_name)
        if recipe.name:
            writes.hset(self._names, recipe.name, recipe.id)
        writes.hset(self._key, recipe.id, recipe.model_dump_json())
        return recipe


def _opened(stored: bytes | str | None, id_or_name: str) -> Recipe:
    if not stored:
        raise NotFound(f"There is no recipe {id_or_name[:80]}.")
    return Recipe.model_validate_json(stored)
