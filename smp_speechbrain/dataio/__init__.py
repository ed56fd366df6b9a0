"""Audio, corpora, Kaldi tables, noise, the synthetic corpus and saved models."""
