# The default SMP/EM: each vowel learns its own Gabor atoms (windowed cosines along the frequency
# axis) on the spectrum of the centre frame.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/vowel_spectrum, parts/em]

# The report tests the difference from these, if they ran.
baselines: [mfcc_gmm, mfcc_best, mfcc_warped]
featured: true              # true makes the report show this system in detail

n_atoms: 20                 # the most Gabor atoms for each cluster; more describe finer detail
min_gain: 0.5               # nats that an atom must add to the total log-likelihood of its
                            # cluster's tokens; more keeps fewer atoms
n_clusters: 4               # the most clusters (sets of atoms) in a class; more need more data
tokens_per_cluster: 1500    # training tokens that each cluster needs, so a small class gets fewer
n_components: 4             # the most Gaussians in each cluster; more need more data
tokens_per_component: 200   # training tokens that each Gaussian needs, so the mixtures grow
                            # with the corpus; 0 always gives n_components
shrinkage: 40               # imagined tokens of the pooled covariance that each Gaussian gets; more
                            # guard against overfitting
ridge: 0.35                 # trains as if white noise of this share of the pooled variance were
                            # added; more gives broader Gaussians
number_of_epochs: 4         # the most passes of EM over the training data

# Learns each vowel's Gabor atoms together with the Gaussians of their coefficients.
model: !new:smp_speechbrain.SMPClassifier
    n_atoms: !ref <n_atoms>
    min_gain: !ref <min_gain>
    n_clusters: !ref <n_clusters>
    tokens_per_cluster: !ref <tokens_per_cluster>
    n_components: !ref <n_components>
    tokens_per_component: !ref <tokens_per_component>
    shrinkage: !ref <shrinkage>
    ridge: !ref <ridge>
    seed: !ref <seed>
