"""Getting a finished run ready for use elsewhere."""
