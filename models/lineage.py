"""The images that a model or its ancestors trained on. The list travels inside the SavedModel."""

from collections.abc import Iterable, Mapping

from shardline.core import storage
from shardline.core.data.dataset import Example
from shardline.core.data.looks import LOOK, recognise

TRAINED_ON = "assets.extra/trained-on.md5"

Looks = dict[str, str]  # by MD5. A look is empty where an earlier format stored none


def write_hashes(location: str, looks: Mapping[str, str]) -> None:
    with storage.open_write(location) as file:
        file.writelines(f"{md5} {look}".strip().encode() + b"\n" for md5, look in sorted(looks.items()))


def read_hashes(location: str) -> Looks:
    lines = (line.partition(" ") for line in storage.read_bytes(location).decode(errors="replace").splitlines())
    return {md5: look if LOOK.fullmatch(look) else "" for md5, _, look in lines}


def trained_on(model: str) -> Looks:
    """Nothing, where someone has taken the list out before passing the model on."""
    location = storage.join(model, TRAINED_ON)
    return read_hashes(location) if storage.is_file(location) else {}


def seen_among(examples: Iterable[Example], trained: Looks) -> set[str]:
    """The MD5s of the examples that show one of the `trained` images, in whatever file."""
    return set(recognise(((example.md5, example.look) for example in examples), trained))
