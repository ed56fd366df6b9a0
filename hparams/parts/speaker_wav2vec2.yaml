# Features for speakers from a pretrained wav2vec 2.0 encoder: its early hidden layers side by side,
# projected on the directions that tell the training speakers apart. It needs
# `pip install 'smp_speechbrain[wav2vec2]'`, and audio at 16 kHz or more.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/common]

# The encoder: a name on the Hugging Face hub, or a folder that `save_pretrained` wrote. The first
# run downloads this one (380 MB). A saved model names the encoder, and does not hold it.
wav2vec2_source: facebook/wav2vec2-base-960h
wav2vec2_revision: null     # a branch, tag or commit on the hub; null takes the latest. A saved
                            # model keeps the commit, or a folder's hash, and refuses any other
first_layer: 2              # the lowest transformer block whose output is used; 0 is the input of
                            # the first block. Each layer of a base model fills 0.55 GB of
                            # OUT/work/features for each hour of audio, and `augment` adds a copy
                            # of the training audio
last_layer: 4               # the highest one; those above it are never computed. Higher layers say
                            # more about the words and less about the speaker
piece_seconds: 2.0          # the most audio that the encoder hears at once. Its frames depend on all
                            # that it hears, so short pieces make long and short recordings alike
hop_length: 20              # ms from one frame to the next; it must be the encoder's own
speech_range_db: 25         # frames this many dB under the recording's peak count as silence
n_discriminants: 96         # features a frame after the projection; more need more training data
generic: 0.1                # share of the within-speaker covariance that is added to the
                            # between-speaker one; more relies less on who the training speakers are
ridge: 0.1                  # share of the mean variance that is added to the within-speaker
                            # covariance in every direction; more guards against overfitting
n_components: 4             # the most Gaussians in the UBM; more need more data and time
session_share: 0.9          # from 0 (off) to 1: how far scoring ignores the kinds of difference
                            # that also occur between two stretches of one person's speech

# A plain module from waveforms to frames.
encoder: !new:smp_speechbrain.Wav2Vec2Layers
    source: !ref <wav2vec2_source>
    revision: !ref <wav2vec2_revision>
    first_layer: !ref <first_layer>
    last_layer: !ref <last_layer>
    piece_seconds: !ref <piece_seconds>
    sample_rate: !ref <sample_rate>
    hop_length: !ref <hop_length>

# Levels the audio, runs the encoder on it, and marks the frames that hold speech.
front_end: !new:smp_speechbrain.ModuleFrames
    module: !ref <encoder>
    sample_rate: !ref <sample_rate>
    speech_range_db: !ref <speech_range_db>
    detector: !new:smp_speechbrain.SpeechDetector  # a neural voice activity detector

# Linear discriminant analysis (LDA), fitted on the training speakers.
transform: !new:smp_speechbrain.DiscriminantProjection
    n_discriminants: !ref <n_discriminants>
    generic: !ref <generic>
    ridge: !ref <ridge>
