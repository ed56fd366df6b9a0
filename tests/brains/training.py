"""Training through `EMBrain`. As a script under torchrun, it saves every process's scores."""

import sys
from functools import partial

import torch
from speechbrain.utils.distributed import ddp_init_group
from speechbrain.utils.epoch_loop import EpochCounter

from smp_speechbrain import EMBrain, MMIBrain
from smp_speechbrain.brains.checkpoints import AtomicCheckpointer
from smp_speechbrain.brains.minibatches import Minibatches
from tests.mixture.zoo import MODELS, ready, scores, sequences, suited

DATA = sequences()
CPU = {"device": "cpu", "noprogressbar": True}


def batches(name, n_batches=3):
    """The data in order of class, so that a process may never see one of them."""
    return [suited(name, DATA.select(part)) for part in DATA.labels.argsort().chunk(n_batches)]


def train(name, n_batches=3, epochs=3, folder=None, run_opts=CPU):
    hparams = {"tolerance": 0, "checkpoint_seconds": 0}
    checkpointer = folder and AtomicCheckpointer(folder)
    brain = EMBrain({"model": ready(name, DATA)}, None, hparams, run_opts, checkpointer)
    brain.fit(EpochCounter(epochs), batches(name, n_batches))
    return brain.model


def refined(batch_size, run_opts=CPU):
    """The scores after plain gradient steps, whose size shows a wrong sum of gradients."""
    model = ready("classifier", DATA).fit_batches([DATA], 2, 0)
    brain = MMIBrain({"model": model}, partial(torch.optim.SGD, lr=1.0), None, run_opts)
    brain.fit(range(1, 3), Minibatches([DATA], batch_size, 5), None, False)
    return model.class_scores(DATA)


if __name__ == "__main__":
    options, folder = CPU | {"distributed_backend": "gloo"}, sys.argv[1]
    ddp_init_group(options)
    train("diagonal", epochs=1, folder=f"{folder}/save", run_opts=options)
    models = {(n, size): train(n, size, run_opts=options) for n in MODELS for size in (1, 3)}
    models["diagonal", 3] = train("diagonal", folder=f"{folder}/save", run_opts=options)
    results = {key: scores(key[0], model, DATA) for key, model in models.items()}
    torch.save(results, f"{folder}/{torch.distributed.get_rank()}.pt")
    results = [refined(size, options) for size in (1, 5)]
    torch.save(results, f"{folder}/refined{torch.distributed.get_rank()}.pt")
    torch.distributed.destroy_process_group()
