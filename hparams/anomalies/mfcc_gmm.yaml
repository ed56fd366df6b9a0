# A control: a Gaussian mixture, whose score does not depend on the order of the frames.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/anomaly_mfcc, parts/em]

n_mfcc: 20                  # cepstral coefficients, at most n_mels; more keep finer spectral detail
n_components: 64            # Gaussians that model normal speech; more need more data
number_of_epochs: 30        # the most passes of EM over the training data

# Scores minus the mean log density of the frames. Higher is more anomalous.
model: !new:smp_speechbrain.Surprise
    model: !new:smp_speechbrain.GaussianMixture  # the density of normal speech
        n_components: !ref <n_components>
        seed: !ref <seed>
