# A left-to-right GMM-HMM for each word, on MFCC.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/word_mfcc, parts/gmm_hmm, parts/word_mmi]

baselines: [mfcc_gmm]       # the report tests the difference from these, if they ran

n_states: 12                # states in each word's left-to-right HMM; more follow finer timing
n_components: 8             # the most Gaussians in each state; more need more data
frames_per_component: 500   # training frames that each Gaussian needs, so the mixtures grow
                            # with the corpus; 0 always gives n_components
covariance: diagonal        # diagonal or full; full models correlations, and needs more data
shrinkage: 300              # imagined frames of the pooled covariance that each Gaussian gets; more
                            # guard against overfitting
ridge: 0.0                  # trains as if white noise of this share of the pooled variance were
                            # added; more gives broader Gaussians
variance_floor: 0.01        # a Gaussian's least variance, as a share of the data's; stops collapse
number_of_epochs: 6         # the most passes of EM over the training data

# One hidden Markov model (HMM) for each word, between optional silences that all the words share.
model: !new:smp_speechbrain.WordHMM
    emissions: !new:smp_speechbrain.GaussianClassifier  # a Gaussian mixture for each state
        n_components: !ref <n_components>
        frames_per_component: !ref <frames_per_component>
        covariance: !ref <covariance>
        shrinkage: !ref <shrinkage>
        ridge: !ref <ridge>
        variance_floor: !ref <variance_floor>
        seed: !ref <seed>
    n_states: !ref <n_states>
