# The SMP front end for speakers: a log-mel spectrum, projected on Gabor atoms (windowed cosines
# along the frequency axis) that are chosen to tell the training speakers apart.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/common]

n_mels: 256                 # mel bands in the spectrum; more resolve finer detail
win_length: 64              # ms in the analysis window; a long one resolves the voice's harmonics
hop_length: 20              # ms from one frame to the next; shorter gives more frames, and is
                            # slower
speech_range_db: 35         # frames more than this many dB below the speech's peak are ignored
n_atoms: 96                 # features a frame, learned from as many Gabor atoms; more keep finer
                            # spectral detail
n_ripples: 8                # features at each place in the spectrum that measure how strong the
                            # harmonics are, each at another spacing; 0 uses atoms alone
n_frames: 1                 # frames that an atom spans; above 1, atoms also describe change in time
generic: 0.02               # credit that an atom gets for any variation in speech, beside that
                            # between the training speakers; more suits new speakers better
ridge: 0.02                 # white noise, as a share of the variance, assumed when atoms are
                            # chosen; more avoids directions in which the spectrum hardly varies

# Turns audio into log-mel frames, and marks the frames that are speech.
front_end: !new:smp_speechbrain.SpeechFrames
    features: !name:smp_speechbrain.LogMel  # computes each frame's log-mel spectrum
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    win_length: !ref <win_length>
    hop_length: !ref <hop_length>
    speech_range_db: !ref <speech_range_db>
    detector: !new:smp_speechbrain.SpeechDetector  # a neural voice activity detector

# Learns the atoms by matching pursuit, and turns each spectrum into n_atoms features.
transform: !new:smp_speechbrain.SharedAtoms
    n_bands: !ref <n_mels>
    n_atoms: !ref <n_atoms>
    n_ripples: !ref <n_ripples>
    n_frames: !ref <n_frames>
    generic: !ref <generic>
    ridge: !ref <ridge>
