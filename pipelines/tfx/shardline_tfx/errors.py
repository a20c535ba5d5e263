"""What a component raises, in place of Shardline's exit statuses."""


class ShardlineError(Exception):
    """A stage failed."""


class InputError(ShardlineError):
    """Bad data, settings or wiring. The message names the file, the cause and the fix."""
