"""The scoring protocols as plain functions on arrays, with a thin mmengine metric over them."""
