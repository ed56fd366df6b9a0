"""Trains a vowel classifier on each fold, tests it, and trains it again on all the data.

    python train.py hparams/smp.yaml --data_folder D [--output_folder exp/train] [--debug]

Copy this file and the YAML to make your own recipe. Any plain key of the YAML is an option.
"""

import sys

import speechbrain as sb
from speechbrain.dataio.dataset import DynamicItemDataset

from smp_speechbrain.experiments import classification
from smp_speechbrain.experiments.recipe import open_recipe, read_wav


def dataio_prep(manifests, hparams):
    """A dataset for each side. Whatever the pipeline does to the audio is trained on."""

    @sb.utils.data_pipeline.takes("wav")
    @sb.utils.data_pipeline.provides("sig")
    def audio_pipeline(wav):
        # A vowel is analysed within its whole recording. The manifest says where it lies.
        return read_wav(wav, hparams["sample_rate"], whole=True, allow_pipes=hparams["allow_pipes"])

    return {
        side: DynamicItemDataset.from_json(
            path, dynamic_items=[audio_pipeline], output_keys=["id", "sig", "spk_id", "label"]
        )
        for side, path in manifests.items()
    }


if __name__ == "__main__":
    hparams_file, run_opts, overrides = sb.parse_arguments(sys.argv[1:])
    with open_recipe("vowels", hparams_file, run_opts, overrides) as recipe:
        # The corpus's own division, or else folds with different speakers in each test set
        folds = recipe.prepare_manifests()
        hparams = recipe.load_hparams()

        brains = []
        for manifests in folds:
            datasets = dataio_prep(manifests, hparams)
            # A ClassifierBrain, unless the YAML names a subclass as its `brain`
            brain = hparams["brain"](hparams["modules"], hparams=hparams, run_opts=recipe.run_opts)
            brain.fit(hparams["epoch_counter"], datasets["train"], datasets.get("valid"))
            brain.evaluate(datasets["test"])
            brains.append(brain)

        final = classification.final_model(brains)
        recipe.save(final)
        # This also trains and tests in the noise of --snrs and --unseen_snrs.
        recipe.finish(classification.pooled_results(recipe, brains, final))
