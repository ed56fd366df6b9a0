"""SMP/EM and MALCOM X for SpeechBrain.

The names below are imported on first use, so that the command line starts without torch.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Batch": "mixture.batch",
    "DisorderDetector": "malcom.disorder",
    "EMBrain": "brains.em",
    "FrameDistance": "malcom.disorder",
    "GaussianClassifier": "mixture.classifier",
    "GaussianMixture": "mixture.gmm",
    "HMMClassifier": "hmm.model",
    "InputError": "errors",
    "KMeans": "mixture.kmeans",
    "LogMel": "lobes.mel",
    "MMIBrain": "brains.mmi",
    "Malcom": "malcom.models",
    "MalcomSpeakers": "malcom.speakers",
    "MalcomX": "malcom.models",
    "PaperSMPClassifier": "smp.paper",
    "PathFeatures": "lobes.malcom",
    "ProjectedClassifier": "mixture.classifier",
    "Recognizer": "inference.recognizer",
    "SMPClassifier": "smp.classifier",
    "SMPFeatures": "lobes.features",
    "SharedAtoms": "smp.projection",
    "SpeakerModels": "mixture.adaptation",
    "SpeechFrames": "lobes.frames",
    "SpeechTokenizer": "lobes.malcom",
    "StoredFeatures": "lobes.frames",
    "Surprise": "malcom.disorder",
    "TextPieces": "lobes.pieces",
    "TokenCepstra": "lobes.tokens",
    "TokenSpectra": "lobes.tokens",
    "UnitPieces": "lobes.pieces",
    "VoiceNormalizer": "smp.voice",
    "WordModels": "malcom.words",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
