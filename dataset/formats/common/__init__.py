"""What all formats share: their interface, the choice among them, and splits that are given beside the labels."""
