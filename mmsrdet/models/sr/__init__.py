"""Feature super-resolution (Noh et al., ICCV 2019)."""
