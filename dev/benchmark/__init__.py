"""Runs sealcask and its rivals in turn, and prints median ratios. See docs/speed.md."""
