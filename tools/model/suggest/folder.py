"""The folder that the suggestions go to: the images, their pre-labels, and a list of the reasons and the scores."""

import posixpath
from collections.abc import Iterator
from itertools import chain, count, groupby

from PIL import Image

from shardline.core import storage
from shardline.core.data.dataset import Example
from shardline.core.data.sources import Source
from shardline.core.errors import InputError
from shardline.core.images import IMAGE_SUFFIXES, encode_jpeg
from shardline.core.progress import Progress
from shardline.core.text.display import printable
from shardline.dataset.files.image_index import stem_of, without_suffix
from shardline.dataset.formats.folders import folder_name
from shardline.inference.predicting import predict_images
from shardline.inference.runtimes.runtime import Runtime
from shardline.inference.video.opening import open_frames
from shardline.tasks.review import caption
from shardline.tools.data.convert_images import upright_file
from shardline.tools.model.predict.prelabels import Prelabels, create_numbered
from shardline.tools.model.suggest.result import Suggestion

LIST = "suggestions.md"  # a run would take a table or a .txt among the images for labels

Content = tuple[Suggestion, bytes, str]  # with its image file and that file's suffix


class Folder:
    """It may hold earlier suggestions and people's labels. None of its files is replaced."""

    def __init__(self, location: str, format_name: str | None, runtime: Runtime) -> None:
        self._location = location
        self._runtime = runtime
        self._prelabels = Prelabels(location, format_name, runtime.card.spec, images=[])
        storage.require_writable(location, "Give --out another.")
        names = [file.name for file in storage.list_files(location)]
        self.images = [storage.join(location, name) for name in names if name.lower().endswith(IMAGE_SUFFIXES)]
        self.md5s = self._prelabels.earlier
        self._stems = {stem_of(f"{without_suffix(name)}.jpg") for name in names} | {"classes"}  # YOLO has classes.txt

    def write(self, suggestions: list[Suggestion], progress: Progress) -> list[str]:
        """It sets where each is `written`, and returns notes."""
        progress.start("writing", len(suggestions))
        notes: list[str] = []
        lines = {}
        with self._prelabels:
            for suggestion, content, suffix in self._still_readable(suggestions, notes):
                lines[suggestion.title] = self._add(suggestion, content, suffix)
                progress.advance()
        if best_first := "".join(lines.get(suggestion.title, "") for suggestion in suggestions):
            create_numbered(self._location, LIST, best_first.encode())
        return [*notes, *self._prelabels.notes()]

    def _still_readable(self, suggestions: list[Suggestion], notes: list[str]) -> Iterator[Content]:
        in_order = sorted(suggestions, key=lambda one: (one.file, one.frame))
        for _, of_file in groupby(in_order, lambda one: one.file):
            try:
                yield from self._contents(list(of_file))
            except InputError as error:  # a server that captures also deletes
                notes.append(f"Warning: {error}")

    def _contents(self, of_file: list[Suggestion]) -> Iterator[Content]:
        """A video is decoded again, since no candidate keeps its pixels."""
        file = of_file[0].file
        if of_file[0].frame is None:
            source = Source(storage.absolute(file))
            example = Example(file, source, "", 0, 0, "", white_level=self._runtime.card.spec.white_level)
            yield of_file[0], *upright_file(example)
            return
        with open_frames(file) as video:
            frames = chain.from_iterable(video.batches(self._runtime.batch_size))
            for suggestion in of_file:
                pixels = next(frame.pixels for frame in frames if frame.index == suggestion.frame)
                yield suggestion, encode_jpeg(Image.fromarray(pixels)), ".jpg"

    def _add(self, suggestion: Suggestion, content: bytes, suffix: str) -> str:
        """Returns its line of the list. The model sees the very file that a person will."""
        name = self._free_stem(suggestion) + suffix
        location = storage.join(self._location, name)
        [(result, _)] = predict_images(self._runtime, [(suggestion.title, content)], min_score=None)
        if not storage.create(location, content):
            return ""
        suggestion.written = self._prelabels.add_as(name, location, result)
        if suggestion.written != location:  # it is in its class's folder now, or has been left out
            storage.remove(location)
        guesses = ", ".join(map(caption, result.labels, result.scores)) or "nothing"
        line = printable(f"- {name}, from {suggestion.title}: {suggestion.reason}. Guessed: {guesses}")
        return f"{line}\n" if suggestion.written else ""

    def _free_stem(self, suggestion: Suggestion) -> str:
        """Label files go by an image's name without its suffix."""
        own = folder_name(without_suffix(posixpath.basename(suggestion.file)))
        if suggestion.time is not None:
            own += f"-{suggestion.time:.2f}s".replace(".", "_")
        stems = chain([own], (f"{own}-{number}" for number in count(2)))
        stem = next(stem for stem in stems if stem_of(f"{stem}.jpg") not in self._stems)
        self._stems.add(stem_of(f"{stem}.jpg"))
        return stem
