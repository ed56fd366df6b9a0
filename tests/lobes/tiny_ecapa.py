"""A small ECAPA-TDNN with random weights, saved as SpeechBrain's published ones are."""

import torch
from hyperpyyaml import load_hyperpyyaml

HYPERPARAMS = """\
pretrained_path: nobody/nothing

compute_features: !new:speechbrain.lobes.features.Fbank
    n_mels: 24
mean_var_norm: !new:speechbrain.processing.features.InputNormalization
    norm_type: sentence
    std_norm: false
embedding_model: !new:speechbrain.lobes.models.ECAPA_TDNN.ECAPA_TDNN
    input_size: 24
    channels: [16, 16, 16, 16, 48]
    res2net_scale: 2
    se_channels: 4
    attention_channels: 4
    lin_neurons: 16

modules:
    compute_features: !ref <compute_features>
    mean_var_norm: !ref <mean_var_norm>
    embedding_model: !ref <embedding_model>
    classifier: !new:torch.nn.Identity

pretrainer: !new:speechbrain.utils.parameter_transfer.Pretrainer
    loadables:
        embedding_model: !ref <embedding_model>
    paths:
        embedding_model: !ref <pretrained_path>/embedding_model.ckpt
"""


def save_tiny_ecapa(folder, seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "hyperparams.yaml").write_text(HYPERPARAMS)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        network = load_hyperpyyaml(HYPERPARAMS)["embedding_model"]
    torch.save(network.state_dict(), folder / "embedding_model.ckpt")
    return folder
