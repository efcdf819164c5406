"""The parts of sr-fast."""
