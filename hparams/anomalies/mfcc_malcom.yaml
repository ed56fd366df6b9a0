# Plain MALCOM on quantised MFCC frames: an anomaly is a run of codes that no smooth path explains.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/anomaly_mfcc, parts/continuity_map]

n_mfcc: 20                  # cepstral coefficients, at most n_mels; more keep finer spectral detail
n_components: 64            # k-means centres in the codebook; more quantise the frames more finely
n_dimensions: 8             # dimensions of the continuity map, the space in which the hidden path
                            # moves; more let it follow more kinds of change
reach: 10                   # a recording scores as its worst stretch, of this many frames on either
                            # side of a frame; fewer favour brief anomalies
number_of_epochs: 12        # the most passes of EM over the training data

# Vector quantisation: replaces each frame by the number of its nearest k-means centre.
transform: !new:smp_speechbrain.KMeans
    n_components: !ref <n_components>
    seed: !ref <seed>

# Scores path jitter: how abruptly the direction in which each frame would move the path changes,
# less the path's own speed. Higher is more anomalous.
model: !new:smp_speechbrain.Surprise
    model: !new:smp_speechbrain.Malcom  # the continuity map of the codes
        n_components: !ref <n_components>
        n_dimensions: !ref <n_dimensions>
        cutoff_hz: !ref <cutoff_hz>
    reach: !ref <reach>
