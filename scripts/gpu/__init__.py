"""The parts of `scripts/test gpu` that need more than a shell. They use only the standard library."""
