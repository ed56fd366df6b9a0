# A left-to-right GMM-HMM for each word, on MFCC.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/word_mfcc, parts/gmm_hmm]

baselines: [mfcc_gmm]       # the report tests the difference from these, if they ran

n_mfcc: 9                   # cepstral coefficients, at most n_mels; more keep finer spectral detail
n_states: 8                 # states in each class's left-to-right HMM; more follow finer timing
n_components: 1             # Gaussians in each state; more need more data
covariance: diagonal        # diagonal or full; full models correlations, and needs more data
ridge: 0.0                  # trains as if white noise of this share of the pooled variance were
                            # added; more gives broader Gaussians
number_of_epochs: 5         # the most passes of EM over the training data
