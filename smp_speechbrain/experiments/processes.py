"""The run options, and the other processes of `torchrun`."""

import atexit
import os
from typing import Any

import torch
from speechbrain.utils.distributed import ddp_init_group, get_local_rank

from smp_speechbrain.experiments.settings import Settings
from smp_speechbrain.mixture.module import require_choice, usable_device


def join_processes(settings: Settings) -> dict[str, Any]:
    """Join the other processes of `torchrun`, if there are any. Returns the checked run options."""
    options = dict(settings.run_opts)
    device = usable_device(options["device"])
    if device == "cuda":
        device = f"cuda:{get_local_rank() or 0}"
    on_gpu = device.startswith("cuda")
    for name in ("precision", "eval_precision"):
        require_choice(f"--{name}", options[name], ("fp32", "bf16", "fp16")[: 2 + on_gpu])
    backend = options["distributed_backend"] or ("nccl" if on_gpu else "gloo")
    require_choice("--distributed_backend", backend, ("gloo", "nccl", "mpi"))
    options |= {"device": device, "distributed_backend": backend}
    if "RANK" in os.environ and not torch.distributed.is_initialized():
        ddp_init_group(options)
        atexit.register(_leave_processes)
    return options


def _leave_processes() -> None:
    """Gloo's threads abort the process if they outlive the interpreter."""
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
