"""The anchor-free detector, alone and as the first of two stages."""
