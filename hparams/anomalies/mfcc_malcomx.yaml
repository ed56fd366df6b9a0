# MALCOM X on MFCC: an anomaly is a run of frames that no smooth hidden path explains.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/anomaly_mfcc, parts/continuity_map]

n_mfcc: 20                  # cepstral coefficients, at most n_mels; more keep finer spectral detail
n_components: 64            # Gaussians that model normal speech; more need more data
n_dimensions: 8             # dimensions of the continuity map, the space in which the hidden path
                            # moves; more let it follow more kinds of change
reach: 10                   # a recording scores as its worst stretch, of this many frames on either
                            # side of a frame; fewer favour brief anomalies
number_of_epochs: 12        # the most passes of EM over the training data

# Scores path jitter: how abruptly the direction in which each frame would move the path changes,
# less the path's own speed. Higher is more anomalous.
model: !new:smp_speechbrain.Surprise
    model: !new:smp_speechbrain.MalcomX  # the Gaussians and their continuity map
        n_components: !ref <n_components>
        n_dimensions: !ref <n_dimensions>
        cutoff_hz: !ref <cutoff_hz>
        seed: !ref <seed>
    reach: !ref <reach>
