"""SMP/EM and MALCOM X for SpeechBrain."""
