"""The training loop, and what makes a run resumable."""
