"""Stored formats. Each has a version of its own, and a migration from every earlier one.

To change what a format stores, add a function to its `migrations` that turns the last version's
content into the new one's. That raises the version, and older files pass through it on loading.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from reverie.runtime.errors import ReverieError

Content = TypeVar("Content")


@dataclass(frozen=True)
class Format(Generic[Content]):
    name: str
    migrations: tuple[Callable[[Content], Content], ...] = ()
    """The first takes version 1 to version 2, and so on."""

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def migrate(self, content: Content, version: Any, source: object) -> Content:
        """What `source` stored in an earlier version, as today's version holds it."""
        if type(version) is not int or version < 1:
            raise ReverieError(f"The {self.name} in {source} is damaged: it has no valid version.")
        if version > self.version:
            raise ReverieError(
                f"The {self.name} in {source} has format {version}, and this Reverie reads up to "
                f"format {self.version}. Upgrade Reverie."
            )
        for migration in self.migrations[version - 1 :]:
            content = migration(content)
        return content
