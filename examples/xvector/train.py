"""Train a small x-vector speaker classifier: python train.py train.yaml --data_folder D

Nothing here knows which front end the YAML chose.
"""

import json
import sys
import time
from pathlib import Path

import speechbrain as sb
import torch
from hyperpyyaml import load_hyperpyyaml
from speechbrain.dataio.dataset import DynamicItemDataset
from speechbrain.nnet.schedulers import update_learning_rate

from smp_speechbrain import InputError
from smp_speechbrain.corpora import speaker_corpus
from smp_speechbrain.corpora.splits import hold_out
from smp_speechbrain.dataio.audio import read_clip
from smp_speechbrain.experiments.metrics import mean_estimate
from smp_speechbrain.lobes.speech import LEVEL_RANGE_DB, frame_energies
from smp_speechbrain.report.tables import format_results


class SpeakerBrain(sb.Brain):
    """After `evaluate`, `correct` and `speakers` have an entry for each test item."""

    def compute_forward(self, batch, stage):
        wavs, lengths = batch.to(self.device).sig
        feats = self.modules.normalise(self.modules.compute_features(wavs))
        return self.modules.classifier(self.modules.embedding_model(feats, lengths))[:, 0]

    def compute_objectives(self, log_posteriors, batch, stage):
        speakers = batch.speaker.to(self.device)
        self.correct += (log_posteriors.argmax(1) == speakers).tolist()
        self.speakers += speakers.tolist()
        return torch.nn.functional.cross_entropy(
            log_posteriors, speakers, label_smoothing=self.hparams.label_smoothing
        )

    def init_optimizers(self):
        # Decay would pull a filter's centre towards 0 Hz.
        groups = {name: {"params": module.parameters()} for name, module in self.modules.items()}
        groups["compute_features"]["weight_decay"] = 0.0
        self.optimizer = self.opt_class(list(groups.values()))
        self.optimizers_dict = {"opt_class": self.optimizer}

    def on_stage_start(self, stage, epoch=None):
        self.correct, self.speakers = [], []

    def on_stage_end(self, stage, stage_loss, epoch=None):
        if stage == sb.Stage.TRAIN:
            lr, next_lr = self.hparams.lr_annealing(epoch)
            update_learning_rate(self.optimizer, next_lr)
            stats = {"loss": stage_loss, "accuracy": sum(self.correct) / len(self.correct)}
            self.hparams.train_logger.log_stats({"epoch": epoch, "lr": lr}, train_stats=stats)


def read_speech(clip, rate, at_least):
    """A clip without the silence around it, repeated if it has under `at_least` samples."""
    samples, hop = read_clip(clip, rate), rate // 100
    energy = frame_energies(samples, 0, len(samples) // hop, hop, rate)
    loud = (energy >= energy.max() * 10 ** (-LEVEL_RANGE_DB / 10)).nonzero()[0]
    speech = torch.from_numpy(samples[loud[0] * hop : (loud[-1] + 1) * hop])
    return speech.repeat(-(-at_least // len(speech)))


def prepare_data(corpus, hparams):
    """The training set, which draws new crops each epoch; the test set; the number of speakers."""
    rate, split = hparams["sample_rate"], corpus.splits[0]
    size = round(hparams["crop_seconds"] * rate)
    if hparams["development"]:
        split = hold_out(split.train)
        test = [
            (clip, piece)
            for clip in split.test
            for piece in read_speech(clip, rate, size).unfold(0, size, size)
        ]
    else:
        test = [(clip, torch.from_numpy(read_clip(clip, rate))) for clip in split.test]
    train = [(clip, read_speech(clip, rate, size)) for clip in split.train]
    index = {name: i for i, name in enumerate(sorted({clip.label for clip in split.train}))}

    def crop(wav):
        return wav.narrow(0, int(torch.randint(len(wav) - size + 1, ())), size)

    def dataset(items, pipeline):
        data = {str(i): {"wav": w, "speaker": index[c.label]} for i, (c, w) in enumerate(items)}
        signal = {"func": pipeline, "takes": "wav", "provides": "sig"}
        return DynamicItemDataset(data, [signal], ["sig", "speaker"])

    return dataset(train, crop), dataset(test, lambda wav: wav), len(index)


def main(argv):
    """Train, write results.json, and return the Brain."""
    hparams_file, run_opts, overrides = sb.parse_arguments(argv)
    hparams = load_hyperpyyaml(Path(hparams_file).read_text(encoding="utf-8"), overrides)
    corpus = speaker_corpus(
        str(hparams["data_folder"]), hparams["protocol"], hparams["allow_pipes"]
    )
    for note in corpus.notes:
        print(f"Note: {note}", file=sys.stderr)
    train, test, n_speakers = prepare_data(corpus, hparams)
    folder = Path(hparams["output_folder"])
    folder.mkdir(parents=True, exist_ok=True)

    modules = hparams["modules"] | {"classifier": hparams["classifier"](out_neurons=n_speakers)}
    brain = SpeakerBrain(modules, hparams["opt_class"], hparams, run_opts)
    loader = {"batch_size": min(hparams["batch_size"], len(train)), "shuffle": True}
    start = time.perf_counter()
    brain.fit(hparams["epoch_counter"], train, train_loader_kwargs=loader | {"drop_last": True})
    trained = time.perf_counter()
    brain.evaluate(test)  # one item at a time, so that no score depends on padding

    row = {
        "system": hparams["features"],
        "condition": "clean",
        "split": "valid" if hparams["development"] else "test",
        "metric": "accuracy",
        **mean_estimate(brain.correct, brain.speakers)._asdict(),
        "train_seconds": trained - start,
        "score_seconds": time.perf_counter() - trained,
        "synthetic": corpus.synthetic,
    }
    (folder / "results.json").write_text(json.dumps([row], indent=1))
    print(format_results([row]))
    return brain


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except InputError as error:
        sys.exit(f"train.py: {error}")
