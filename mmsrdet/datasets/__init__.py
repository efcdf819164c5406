"""Readers that all give the same records, checks on them, and the scene generator."""
