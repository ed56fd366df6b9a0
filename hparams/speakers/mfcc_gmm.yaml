# The baseline: an independent Gaussian mixture for each speaker, on MFCC.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/speaker_mfcc]

n_mels: 64                  # mel bands in the spectrum; more resolve finer detail
n_mfcc: 48                  # cepstral coefficients, at most n_mels; more keep finer spectral detail
n_components: 4             # Gaussians for each speaker; more need more speech
covariance: full            # diagonal or full; full models correlations, and needs more data
shrinkage: 200              # imagined frames of the pooled covariance that each Gaussian gets; more
                            # guard against overfitting
variance_floor: 0.01        # a Gaussian's least variance, as a share of the data's; stops collapse
number_of_epochs: 4         # the most passes of EM over the training data
tolerance: 0.01             # EM stops early when an epoch changes its objective by less than this,
                            # in nats a frame

# One Gaussian mixture for each speaker, trained on that speaker's frames alone.
model: !new:smp_speechbrain.GaussianClassifier
    n_components: !ref <n_components>
    covariance: !ref <covariance>
    shrinkage: !ref <shrinkage>
    variance_floor: !ref <variance_floor>
    seed: !ref <seed>
