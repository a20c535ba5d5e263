"""Pusher: publish a blessed model as the next serving version."""
