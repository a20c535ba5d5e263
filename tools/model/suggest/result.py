"""What `suggest` returns."""

from typing import Any

from pydantic import BaseModel
from rich.console import Console

from shardline.core.console import Shown, print_table
from shardline.core.text.display import counted, printable
from shardline.tools.model.predict.predictions import skipped_entry

MOST_SKIPPED_SHOWN = 10


class Suggestion(BaseModel):
    """An image's `file`, or a video's with the `frame` and its `time` in seconds. With `out`, it is `written` there."""

    file: str
    reason: str
    frame: int | None = None
    time: float | None = None
    written: str | None = None

    @property
    def title(self) -> str:
        return self.file if self.time is None else f"{self.file} at {self.time:.2f} s"


class SuggestResult(Shown):
    """The `suggestions`, the best first, out of the number of images and frames that were `ranked`.

    `skipped` has the file and the cause of each input that could not be read, and `notes` says what was written and
    what was left out.
    """

    suggestions: list[Suggestion]
    ranked: int
    skipped: list[tuple[str, str]]
    notes: list[str]

    def _json(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True) | {"skipped": [skipped_entry(*entry) for entry in self.skipped]}

    def show(self, out: Console) -> None:
        if self.suggestions:
            out.print(f"Label these {len(self.suggestions):,} of {counted(self.ranked, 'image')} next:\n", style="bold")
            print_table(out, [["File", "Why"], *([one.title, one.reason] for one in self.suggestions)])
            out.print()
        else:
            out.print("There is nothing to suggest.", style="bold")
        for file, cause in self.skipped[:MOST_SKIPPED_SHOWN]:
            out.print(printable(f"Skipped {file}: {cause}"), style="yellow")
        if len(self.skipped) > MOST_SKIPPED_SHOWN:
            out.print(f"… and {len(self.skipped) - MOST_SKIPPED_SHOWN:,} more, which --json lists", style="yellow")
        for note in self.notes:
            out.print(printable(note))
