"""The `atoms` command: fit `SMPFeatures` to a corpus."""

import torch
import yaml

from smp_speechbrain.dataio import saved
from smp_speechbrain.errors import InputError
from smp_speechbrain.experiments.destinations import ATOMS_FILE
from smp_speechbrain.experiments.phonetics import atom_records
from smp_speechbrain.experiments.settings import Recipe
from smp_speechbrain.experiments.tables import records_csv
from smp_speechbrain.experiments.workspace import Workspace
from smp_speechbrain.inference import storage
from smp_speechbrain.inference.system import System
from smp_speechbrain.lobes.features import ANALYSIS, SMPFeatures


def run(workspace: Workspace, recipes: list[Recipe]) -> str:
    """Write the atoms as a checkpoint, a model folder and a CSV. Returns YAML that loads them."""
    recipe, clips = recipes[0], workspace.corpus.splits[0].train
    features = recipe.hparams.get("compute_features")
    if not isinstance(features, SMPFeatures) or not workspace.corpus.sample_rate:
        raise InputError("`atoms` needs audio, and a YAML whose compute_features is SMPFeatures.")
    system = System("atoms", features.front_end(), features.atoms)
    names = [clip.label if workspace.settings["use_labels"] else "" for clip in clips]
    place = {name: i for i, name in enumerate(sorted(set(names)))}
    classes = torch.tensor([place[name] for name in names])
    workspace.train_transform(
        system, workspace.features(system.front_end, clips).labelled(classes), recipe
    )
    if not workspace.is_first:
        return ""
    path, outputs = workspace.folder.resolve() / ATOMS_FILE, workspace.outputs
    outputs.write_bytes(path, saved.serialised(features.cpu().state_dict()))
    storage.write_system(system, workspace.folder, outputs)
    records = atom_records(features.atoms.atoms, features.spectrum.axis)
    outputs.write_text(workspace.folder / "atoms.csv", records_csv(records))
    settings = features.settings()
    arguments = {name: settings[name] for name in ANALYSIS if settings[name] is not None}
    lines = yaml.safe_dump(
        arguments | {"atoms_file": str(path)}, sort_keys=False, allow_unicode=True, width=10**6
    )
    text = "compute_features: !new:smp_speechbrain.SMPFeatures\n" + "".join(
        f"    {line}\n" for line in lines.splitlines()
    )
    outputs.write_text(workspace.folder / "features.yaml", text)
    return text
