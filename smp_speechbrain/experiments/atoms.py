"""The `atoms` command: fit `SMPFeatures` to a corpus."""

import torch
import yaml

from smp_speechbrain.dataio import saved
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.destinations import ATOMS_FILE
from smp_speechbrain.experiments.experiment import Experiment
from smp_speechbrain.experiments.phonetics import atom_records
from smp_speechbrain.inference import storage
from smp_speechbrain.inference.system import System
from smp_speechbrain.lobes.features import SMPFeatures
from smp_speechbrain.report.tables import records_csv


def run(experiment: Experiment) -> str:
    """Write the atoms as a checkpoint, a model folder and a CSV. Returns YAML that loads them."""
    name, clips = experiment.settings.names[0], experiment.corpus.splits[0].train
    features = experiment.hparams(name).get("compute_features")
    if not isinstance(features, SMPFeatures) or not experiment.corpus.sample_rate:
        raise InputError("`atoms` needs audio, and a YAML whose compute_features is SMPFeatures.")
    brain = experiment.new_brain(name, System("atoms", features.front_end(), features.atoms))
    labels = [clip.label if experiment.settings["use_labels"] else "" for clip in clips]
    place = {label: i for i, label in enumerate(sorted(set(labels)))}
    brain.train_transform(
        brain.extracted(clips).labelled(torch.tensor([place[own] for own in labels]))
    )
    if not experiment.is_first:
        return ""
    folder, outputs = experiment.folder, experiment.outputs
    path = folder.resolve() / ATOMS_FILE
    outputs.write_bytes(path, saved.serialised(features.cpu().state_dict()))
    storage.write_system(brain.system, folder, outputs)
    records = atom_records(features.atoms.atoms, features.spectrum.axis)
    outputs.write_text(folder / "atoms.csv", records_csv(records))
    arguments = features.analysis_settings() | {"atoms_file": str(path)}
    lines = yaml.safe_dump(arguments, sort_keys=False, allow_unicode=True, width=10**6)
    text = "compute_features: !new:smp_speechbrain.SMPFeatures\n" + "".join(
        f"    {line}\n" for line in lines.splitlines()
    )
    outputs.write_text(folder / "features.yaml", text)
    return text
