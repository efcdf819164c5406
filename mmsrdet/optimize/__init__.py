"""Rewrites that make a model quicker and keep its results."""
