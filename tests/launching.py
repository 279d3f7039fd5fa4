"""Several processes on this machine, talking over the loopback interface."""

import os
import subprocess
import sys
from pathlib import Path


def launch(processes, module, *arguments):
    """`python -m module`, under torchrun if there is more than one process."""
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        f"--nproc-per-node={processes}",
    ]
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    return subprocess.run(
        [sys.executable, *(torchrun if processes > 1 else []), "-m", module, *map(str, arguments)],
        env=os.environ | loopback | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""},
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        text=True,
        timeout=300,
    )
