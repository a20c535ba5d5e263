"""Numbers as people read them."""


def figure(value: float | None) -> str:
    """A score, to three decimals."""
    return "n/a" if value is None else f"{value:.3f}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s"
