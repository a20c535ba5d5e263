"""What a run was asked to do."""

from dataclasses import dataclass

from shardline.core.settings.schema import Settings
from shardline.store.root import Root


@dataclass(frozen=True)
class Request:
    """One run. Every location in it is absolute."""

    data: str
    root: Root
    name: str
    run_id: str
    settings: Settings
