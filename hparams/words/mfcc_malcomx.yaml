# MALCOM X for each word: a Gaussian mixture whose weights follow a smooth hidden path.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/word_mfcc, parts/word_path, parts/word_mmi]

baselines: [mfcc_gmm, mfcc_hmm]  # the report tests the difference from these, if they ran
featured: true              # true makes the report show this system in detail

n_components: 48            # the most Gaussians for each word; more need more data
frames_per_component: 500   # training frames that each Gaussian needs, so the mixtures grow
                            # with the corpus; 0 always gives n_components
covariance: diagonal        # diagonal or full; full models correlations, and needs more data
shrinkage: 300              # imagined frames of the pooled covariance that each Gaussian gets; more
                            # guard against overfitting
variance_floor: 0.01        # a Gaussian's least variance, as a share of the data's; stops collapse
n_dimensions: 4             # dimensions of the continuity map, the space in which the hidden path
                            # moves; more let it follow more kinds of change
number_of_epochs: 5         # the most passes of EM over the training data
mmi_steps: 180              # the most gradient steps in all; each has to find its paths anew
beam: 1.0                   # nats a frame; only words whose plain mixture scores this close to the
                            # best have their path solved. More is slower, and null solves them all

# One model for each word. The word of highest likelihood wins.
model: !new:smp_speechbrain.WordModels
    beam: !ref <beam>
    template: !new:smp_speechbrain.MalcomX  # copied and trained for each word
        n_components: !ref <n_components>
        frames_per_component: !ref <frames_per_component>
        variance_floor: !ref <variance_floor>
        covariance: !ref <covariance>
        shrinkage: !ref <shrinkage>
        n_dimensions: !ref <n_dimensions>
        cutoff_hz: !ref <cutoff_hz>
        n_mean_points: !ref <n_mean_points>
        solver_steps: !ref <solver_steps>
        seed: !ref <seed>
