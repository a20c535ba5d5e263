"""`beam.options` for the commands that have no root, through which a run passes its work to the workers."""

from collections.abc import Iterator
from contextlib import contextmanager

from shardline.components.base.beam_runner import beam_runner, out_of_reach, require_usable_flags
from shardline.core import storage
from shardline.core.console import err
from shardline.core.parallel.beam_flags import flag_value, runner_in
from shardline.core.settings.schema import Settings
from shardline.core.storage import disk
from shardline.core.text.display import printable


@contextmanager
def checking_on_runner(data: str, settings: Settings) -> Iterator[None]:
    """The work passes through Beam's --temp_location, or else through the user's cache: DATA is never changed."""
    temp_location = flag_value(settings.beam.options, "temp_location")
    scratch = disk.user_cache("beam")
    if temp_location:
        scratch = storage.absolute(temp_location)
    with _on_runner(data, settings, scratch) as has_workers:
        if has_workers and not temp_location:
            err.print(f"The workers have to reach {printable(scratch)}; --temp_location names another folder.")
        yield


@contextmanager
def writing_on_runner(data: str, settings: Settings, out: str) -> Iterator[None]:
    """The work passes through the output folder, which shows that the workers write into the right one."""
    scratch = storage.join(out, ".shardline-beam")
    is_new = not storage.is_folder(out)
    with _on_runner(data, settings, scratch) as has_workers:
        try:
            yield
        finally:
            if has_workers:
                storage.remove(scratch)
                if is_new and not storage.children(out):
                    storage.remove(out)


@contextmanager
def _on_runner(data: str, settings: Settings, scratch: str) -> Iterator[bool]:
    """Gives whether there are workers. A cluster's settings still serve for data that has not been uploaded yet."""
    location = storage.absolute(data)
    if unreachable := out_of_reach(settings, [location, *settings.data.more, scratch]):
        err.print(f"Dataflow's workers cannot reach {printable(unreachable[0])}, so this machine does the work.")
        yield False
        return
    require_usable_flags(settings)
    with beam_runner(settings, location, scratch):
        yield bool(runner_in(settings.beam.options))
