# The model for `inspect`. It has two kinds of cue: how much the frames disagree with MALCOM X's
# smooth path, and how abruptly the cepstrum changes. A classifier learns to weigh them from copies
# of the training speech that are shuffled, cut and cross-faded.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/anomaly_mfcc, parts/continuity_map]

n_mels: 64                  # mel bands in the spectrum; more resolve finer detail
n_mfcc: 64                  # cepstral coefficients, at most n_mels; more keep finer spectral detail
win_length: 36              # ms in the analysis window; longer resolves frequency, and blurs time
n_components: 64            # Gaussians that model normal speech; more need more data
n_dimensions: 8             # dimensions of the continuity map, the space in which the hidden path
                            # moves; more let it follow more kinds of change
n_features: 20              # MALCOM X sees only this many of the first cepstral coefficients
reach: 10                   # a recording scores as its worst stretch, of this many frames on either
                            # side of a frame; fewer favour brief anomalies
n_cue_components: 4         # the classifier's Gaussians for each kind of frame; more need more data
shrinkage: 300              # imagined frames of the pooled covariance that each of those Gaussians
                            # gets; more guard against overfitting
number_of_epochs: 8         # the most passes of EM over the training data

# Scores each frame by the log odds that it was edited.
model: !new:smp_speechbrain.DisorderDetector
    model: !new:smp_speechbrain.MalcomX  # the Gaussians and their continuity map
        n_components: !ref <n_components>
        n_dimensions: !ref <n_dimensions>
        cutoff_hz: !ref <cutoff_hz>
        seed: !ref <seed>
    classifier: !new:smp_speechbrain.GaussianClassifier  # tells normal frames from edited ones
        covariance: full  # models the correlations between the cues
        n_components: !ref <n_cue_components>
        shrinkage: !ref <shrinkage>
        seed: !ref <seed>
    n_features: !ref <n_features>
    reach: !ref <reach>
