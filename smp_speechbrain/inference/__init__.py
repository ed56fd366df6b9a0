"""Trained systems behind SpeechBrain's `from_hparams`."""
