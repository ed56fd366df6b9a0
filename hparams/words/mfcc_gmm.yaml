# The baseline: a Gaussian mixture for each word, which ignores the order of the frames.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/word_mfcc]

n_mfcc: 9                   # cepstral coefficients, at most n_mels; more keep finer spectral detail
n_components: 16            # Gaussians for each word; more need more data
covariance: diagonal        # diagonal or full; full models correlations, and needs more data
shrinkage: 1000             # imagined frames of the pooled covariance that each Gaussian gets; more
                            # guard against overfitting
number_of_epochs: 10        # the most passes of EM over the training data
tolerance: 0.01             # EM stops early when an epoch changes its objective by less than this,
                            # in nats a frame

# One Gaussian mixture for each class. The class of highest likelihood wins.
model: !new:smp_speechbrain.GaussianClassifier
    n_components: !ref <n_components>
    covariance: !ref <covariance>
    shrinkage: !ref <shrinkage>
    seed: !ref <seed>
