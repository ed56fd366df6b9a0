# A classifier with one regularised Gaussian mixture for each class.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/em]

n_components: 3             # the most Gaussians in each class's mixture; more need more data
tokens_per_component: 0     # training tokens that each Gaussian needs, so the mixtures grow
                            # with the corpus; 0 always gives n_components
covariance: full            # diagonal or full; full models correlations, and needs more data
shrinkage: 100              # imagined tokens of the pooled covariance that each Gaussian gets; more
                            # guard against overfitting
ridge: 0.3                  # trains as if white noise of this share of the pooled variance were
                            # added; more gives broader Gaussians

# One Gaussian mixture for each class. The class of highest likelihood wins.
model: !new:smp_speechbrain.GaussianClassifier
    n_components: !ref <n_components>
    frames_per_component: !ref <tokens_per_component>
    covariance: !ref <covariance>
    shrinkage: !ref <shrinkage>
    ridge: !ref <ridge>
    seed: !ref <seed>
