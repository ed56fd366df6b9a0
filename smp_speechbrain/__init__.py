"""SMP/EM and MALCOM X for SpeechBrain.

The names below are imported on first use, so that the command line starts without torch.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "AdaptedBackground": "speaker.adapted",
    "AnomalyBrain": "experiments.anomalies",
    "Background": "speaker.background",
    "BandFeatures": "lobes.bands",
    "Batch": "mixture.batch",
    "CalibratedBackEnd": "speaker.calibrated",
    "ClassifierBackEnd": "speaker.backend",
    "ClassifierBrain": "experiments.classifier_brain",
    "Cohort": "speaker.cohort",
    "DiscriminantProjection": "lobes.wav2vec2",
    "DisorderDetector": "malcom.disorder",
    "EMBrain": "brains.em",
    "FrameDistance": "malcom.disorder",
    "GMMBackEnd": "speaker.gmm",
    "Gallery": "speaker.gallery",
    "GalleryCalibration": "speaker.ratios",
    "GaussianClassifier": "mixture.classifier",
    "GaussianMixture": "mixture.gmm",
    "HMMClassifier": "hmm.model",
    "InputError": "errors",
    "KMeans": "mixture.kmeans",
    "LogMel": "lobes.mel",
    "MMIBrain": "brains.mmi",
    "Malcom": "malcom.models",
    "MalcomSpeakers": "speaker.models",
    "MalcomX": "malcom.models",
    "MapMeans": "speaker.terms.means",
    "MapWeights": "speaker.terms.weights",
    "MeanPath": "speaker.terms.mean_path",
    "ModuleFrames": "lobes.adapters",
    "ModuleTransform": "lobes.adapters",
    "NetworkClassifier": "lobes.adapters",
    "PairCalibration": "speaker.ratios",
    "PaperMalcomSpeakers": "speaker.paper",
    "PaperSMPClassifier": "smp.paper",
    "PathFeatures": "lobes.malcom",
    "ProjectedClassifier": "mixture.classifier",
    "RealignedPath": "speaker.terms.weight_path",
    "Recognizer": "inference.recognizer",
    "ResidualCovariance": "speaker.terms.residual",
    "SMPClassifier": "smp.classifier",
    "SMPFeatures": "lobes.features",
    "ScoreTerm": "speaker.terms.base",
    "SharedAtoms": "smp.projection",
    "SharedTraining": "speaker.training",
    "SpeakerBackEnd": "speaker.backend",
    "SpeakerBrain": "experiments.speaker_brain",
    "SpeakerModels": "speaker.models",
    "SpeechDetector": "lobes.detection",
    "SpeechFrames": "lobes.frames",
    "SpeechTokenizer": "lobes.malcom",
    "StoredFeatures": "lobes.frames",
    "Surprise": "malcom.disorder",
    "TextPieces": "lobes.pieces",
    "TokenCepstra": "lobes.tokens",
    "TokenSpectra": "lobes.tokens",
    "TopKMixture": "speaker.terms.top_k",
    "UnitBrain": "experiments.units",
    "UnitPieces": "lobes.pieces",
    "VoiceNormalizer": "smp.voice",
    "Wav2Vec2Layers": "lobes.wav2vec2",
    "WeightPath": "speaker.terms.weight_path",
    "WordModels": "malcom.words",
    "path_term": "speaker.terms.weight_path",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
