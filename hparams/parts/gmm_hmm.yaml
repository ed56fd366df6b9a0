# A GMM-HMM classifier: a left-to-right hidden Markov model for each class, with a Gaussian mixture
# in each state.

n_states: 3                 # states in each class's left-to-right HMM; more follow finer timing
n_components: 1             # Gaussians in each state; more need more data
covariance: full            # diagonal or full; full models correlations, and needs more data
shrinkage: 1000             # imagined frames of the pooled covariance that each Gaussian gets; more
                            # guard against overfitting
ridge: 0.1                  # trains as if white noise of this share of the pooled variance were
                            # added; more gives broader Gaussians
number_of_epochs: 5         # the most passes of EM over the training data
tolerance: 0.01             # EM stops early when an epoch changes its objective by less than this,
                            # in nats a frame

# One hidden Markov model (HMM) for each class. The class of highest likelihood wins.
model: !new:smp_speechbrain.HMMClassifier
    emissions: !new:smp_speechbrain.GaussianClassifier  # a Gaussian mixture for each state
        n_components: !ref <n_components>
        covariance: !ref <covariance>
        shrinkage: !ref <shrinkage>
        ridge: !ref <ridge>
        seed: !ref <seed>
    n_states: !ref <n_states>
