# The SMP paper's baseline: 12 MFCC of the centre frame, and 16 diagonal Gaussians for each vowel.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/vowel_mfcc, parts/em]

n_mfcc: 12                  # cepstral coefficients after c0, under n_mels; more keep finer detail
f_max: 4000                 # Hz at the top of the highest mel band, as for smp_paper
n_components: 16            # Gaussians in each class's mixture; more need more data
covariance: diagonal        # diagonal or full; full models correlations, and needs more data
variance_floor: 0.01        # a Gaussian's least variance, as a share of the data's; stops collapse
number_of_epochs: 20        # the most passes of EM over the training data

# One Gaussian mixture for each class. The class of highest likelihood wins.
model: !new:smp_speechbrain.GaussianClassifier
    n_components: !ref <n_components>
    covariance: !ref <covariance>
    variance_floor: !ref <variance_floor>
    seed: !ref <seed>
