"""Hold any number of predictions in little memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, overload

from shardline.core.data.dataset import Example
from shardline.core.data.instances import Instances
from shardline.core.data.spool import Spool


class PredictionSpool:
    """One model's predictions, by the image's MD5. They move to a temporary file once they are many."""

    def __init__(self) -> None:
        self._encoded: Spool[Instances] = Spool()
        self._numbers: dict[str, int] = {}

    def add(self, md5: str, encoded: Instances) -> None:
        """An image's first prediction stays."""
        if md5 not in self._numbers:
            self._numbers[md5] = self._encoded.add(encoded)

    def read(self, md5: str) -> Instances:
        return self._encoded[self._numbers[md5]]

    def missing(self, examples: Sequence[Example]) -> list[Example]:
        """One example for each image that has no prediction yet."""
        by_md5 = {example.md5: example for example in examples if example.md5 not in self._numbers}
        return list(by_md5.values())

    def of(self, examples: Sequence[Example]) -> Sequence[Instances]:
        """The examples' predictions, each of which is read when it is asked for."""
        return _Spooled(self, [example.md5 for example in examples])


@dataclass(frozen=True)
class _Spooled(Sequence[Instances]):
    spool: PredictionSpool
    md5s: list[str]

    def __len__(self) -> int:
        return len(self.md5s)

    @overload
    def __getitem__(self, index: int) -> Instances: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[Instances]: ...

    def __getitem__(self, index: Any) -> Instances | Sequence[Instances]:
        if isinstance(index, slice):
            return _Spooled(self.spool, self.md5s[index])
        return self.spool.read(self.md5s[index])
