"""What is stored: run folders, config files, checkpoints, weights and the lock."""
