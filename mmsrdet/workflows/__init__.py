"""What strings the rest together: new configs, ablations and the demo."""
