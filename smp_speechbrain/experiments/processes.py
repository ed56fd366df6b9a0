"""The run options, and the other processes of `torchrun`."""

import atexit
import os
from typing import Any

import torch
from speechbrain.utils.distributed import ddp_init_group, get_local_rank

from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.settings import Settings
from smp_speechbrain.mixture.module import require_choice, usable_device


def join_processes(settings: Settings) -> dict[str, Any]:
    """Join the other processes of `torchrun`, if there are any. Returns the checked run options."""
    options = dict(settings.run_opts)
    device = own_device(options["device"])
    on_gpu = device.startswith("cuda")
    for name in ("precision", "eval_precision"):
        require_choice(f"--{name}", options[name], ("fp32", "bf16", "fp16")[: 2 + on_gpu])
    backend = options["distributed_backend"] or ("nccl" if on_gpu else "gloo")
    require_choice("--distributed_backend", backend, ("gloo", "nccl", "mpi"))
    options |= {"device": device, "distributed_backend": backend}
    if "RANK" in os.environ and not torch.distributed.is_initialized():
        ddp_init_group(options)
        atexit.register(_leave_processes)
        if on_gpu:  # SpeechBrain has chosen by the local rank alone
            torch.cuda.set_device(device)
    return options


def own_device(device: str) -> str:
    """This process's device. A machine's processes take the GPUs in order, from the one named."""
    if usable_device(device) == "cpu":
        return device
    first, n_processes = int(device.partition(":")[2] or 0), int(os.getenv("LOCAL_WORLD_SIZE", "1"))
    if first + n_processes > torch.cuda.device_count():
        raise InputError(
            f"{n_processes} processes need as many GPUs from cuda:{first} on, and this machine has "
            f"{torch.cuda.device_count()} in all. Start fewer processes, or give --device cuda."
        )
    return f"cuda:{first + (get_local_rank() or 0)}"


def _leave_processes() -> None:
    """Gloo's threads abort the process if they outlive the interpreter."""
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
