"""Threads, Beam steps, hosts and signals."""
