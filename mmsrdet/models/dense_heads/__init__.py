"""One-stage heads."""
