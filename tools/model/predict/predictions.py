"""What `predict` returns. The server's `/predict` gives the same JSON."""

from dataclasses import dataclass, field
from typing import Any

from shardline.core.data.dataset import TaskName
from shardline.core.text.display import counted
from shardline.inference.result import Result


@dataclass(frozen=True, repr=False)
class Predictions:
    """`results` has a `Result` for each image, and then for each frame. A frame's keeps no pixels to `draw` on.

    `skipped` has the file and the cause of each input that could not be read to its end, and `notes` says what was
    written and what was left out.
    """

    task: TaskName
    results: list[Result] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """What `predict --json` prints. For a video, the command prints each entry of the two lists as a line."""
        skipped = [skipped_entry(*entry) for entry in self.skipped]
        return {"task": self.task, "images": [result.to_dict() for result in self.results], "skipped": skipped}

    def __repr__(self) -> str:
        answers = counted(sum(map(len, self.results)), "answer")
        return f"<Predictions: {answers} in {counted(len(self.results), 'image')}, {len(self.skipped):,} skipped>"


def unfamiliar_note(count: int, total: int, noun: str) -> str:
    return f"Unfamiliar: {count:,} of {counted(total, noun)}. Answers may be wrong on what is unlike the training data."


def skipped_entry(file: str, cause: str) -> dict[str, str]:
    return {"file": file, "message": cause}
