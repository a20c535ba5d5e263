"""Where initial weights come from, and how each kind is restored."""
