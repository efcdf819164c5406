"""The super-resolving RoI head and its parts."""
