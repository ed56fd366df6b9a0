# A pretrained SpeechBrain speaker embedding. Include this in any speaker system to join the two
# scores.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/common]

# What EncoderClassifier.from_hparams takes: a name on the Hugging Face hub, or a folder. Loading it
# runs its YAML, so name only a source that you trust. A saved model names it, and does not hold it.
embedding_source: speechbrain/spkrec-ecapa-voxceleb

# Turns a recording's speech into one vector.
embedding: !new:smp_speechbrain.PretrainedEmbedding
    source: !ref <embedding_source>
    sample_rate: !ref <sample_rate>
