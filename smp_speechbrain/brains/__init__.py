"""EM and discriminative training as SpeechBrain Brains."""
