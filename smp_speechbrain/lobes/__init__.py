"""Drop-in SpeechBrain modules: features, scores and tokens."""
