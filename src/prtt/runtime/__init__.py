"""How the frozen networks run: OpenVINO and INT8, CUDA, caches and processes."""
