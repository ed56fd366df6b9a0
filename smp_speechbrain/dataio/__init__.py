"""Audio, label files, manifests, Kaldi tables, noise, the synthetic corpus and saved models."""
