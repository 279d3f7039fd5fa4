"""The network, one module per section of the paper."""
