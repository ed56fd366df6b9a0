# The baseline: a Gaussian mixture for each word, which ignores the order of the frames.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/word_mfcc, parts/word_mmi]

n_components: 96            # the most Gaussians for each word; more need more data
frames_per_component: 400   # training frames that each Gaussian needs, so the mixtures grow
                            # with the corpus; 0 always gives n_components
covariance: diagonal        # diagonal or full; full models correlations, and needs more data
shrinkage: 300              # imagined frames of the pooled covariance that each Gaussian gets; more
                            # guard against overfitting
variance_floor: 0.01        # a Gaussian's least variance, as a share of the data's; stops collapse
number_of_epochs: 10        # the most passes of EM over the training data
tolerance: 0.01             # EM stops early when an epoch changes its objective by less than this,
                            # in nats a frame

# One Gaussian mixture for each class. The class of highest likelihood wins.
model: !new:smp_speechbrain.GaussianClassifier
    n_components: !ref <n_components>
    frames_per_component: !ref <frames_per_component>
    variance_floor: !ref <variance_floor>
    covariance: !ref <covariance>
    shrinkage: !ref <shrinkage>
    seed: !ref <seed>
