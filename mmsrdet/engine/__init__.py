"""Configs, stages, run folders and the Runner that trains them."""
