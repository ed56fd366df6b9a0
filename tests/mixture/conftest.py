from speechbrain.utils.importutils import LazyModule

# Hypothesis asks every module for its file, which would make SpeechBrain import optional extras.
LazyModule.__file__ = None
