"""Serve an earlier model again. A server loads the highest number, so it is published anew."""

from pydantic import BaseModel

from shardline.core.errors import bad_input
from shardline.store.root import Root
from shardline.store.versions import Versions


class RolledBack(BaseModel):
    name: str
    version: int  # the new one
    restored: int  # the version whose model it has
    withdrawn: int  # the version that was being served
    model: str


def roll_back(root: Root, name: str | None, to: int | None) -> RolledBack:
    name = name or _only_name(root)
    with (versions := Versions(root, name)).locked():
        if not (serving := versions.serving):
            raise bad_input(root.serving(name), "no version has been published", "There is nothing to roll back.")
        kept, number = f"It keeps {', '.join(map(str, versions.retained))}", versions.previous if to is None else to
        if number is None:
            fix = f"{kept}; --to also takes one that was rolled back."
            raise bad_input(root.serving(name), f"there is no earlier model than that of version {serving}", fix)
        if number not in versions.retained:
            raise bad_input("--to", f"{name} has no version {number}", f"{kept}.")
        earlier, current = versions.retained[number], versions.retained[serving]
        if earlier.model == current.model:
            raise bad_input("--to", f"the model of version {number} is being served", f"{kept}; choose another.")
        new = versions.publish(versions.folder(number), earlier.model_copy(update={"withdraws": current.model}))
    return RolledBack(name=name, version=new, restored=number, withdrawn=serving, model=versions.folder(new))


def _only_name(root: Root) -> str:
    names = [name for name in root.names() if Versions(root, name).serving]
    if len(names) > 1:
        raise bad_input(root.location, f"it serves {', '.join(names)}", "Choose one with --name.")
    if not names:
        raise bad_input(root.location, "no version has been published", "There is nothing to roll back.")
    return names[0]
