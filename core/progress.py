"""How slow work tells whoever is watching how far it has come."""


class Progress:
    """Watches nothing. A run writes progress to its folder, and the terminal draws it."""

    def start(self, activity: str, total: int, unit: str = "images") -> None:
        """Begin counting a new piece of work."""

    def advance(self, amount: int = 1, detail: str = "") -> None:
        """Safe to call from several threads."""

    def note(self, message: str) -> None:
        """A line that stays on the screen."""
