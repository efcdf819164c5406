"""Timing, scaling, probes and peers."""
