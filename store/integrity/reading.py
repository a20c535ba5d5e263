"""Make sure that artifacts and versions are as they were written, for as long as a stage reads them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from shardline.core.progress import Progress
from shardline.models.recorded import require_intact
from shardline.store.integrity.versions import ensure_intact
from shardline.store.manifests import Manifest
from shardline.store.versions import Versions


@contextmanager
def reading(artifact: Manifest, versions: Versions, numbers: Sequence[int], progress: Progress) -> Iterator[None]:
    """Check the artifact and these versions before the context and after it. Only before it is a version restored."""

    def require_unchanged() -> None:
        artifact.require_intact(versions.root)
        for number in numbers:
            require_intact(versions.folder(number))

    artifact.require_intact(versions.root)
    for number in numbers:
        ensure_intact(versions, number, progress)
    try:
        yield
    except Exception:
        require_unchanged()  # damage would explain the failure
        raise
    require_unchanged()
