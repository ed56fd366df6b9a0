# The untrained baseline: an anomaly is a large distance between neighbouring MFCC frames.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/anomaly_mfcc]

n_mfcc: 20                  # cepstral coefficients, at most n_mels; more keep finer spectral detail
reach: 15                   # a recording scores as its worst stretch, of this many frames on either
                            # side of a frame; fewer favour brief anomalies

# Scores the distance from each frame to the next. Higher is more anomalous.
model: !new:smp_speechbrain.FrameDistance
    reach: !ref <reach>
