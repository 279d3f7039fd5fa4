"""From the network's outputs to the scores that users see."""
