# A control for smp: the same spectrum, with linear discriminant analysis (LDA) in place of atoms.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/vowel_spectrum, parts/em]

baselines: [smp]            # the report tests the difference from these, if they ran

n_dimensions: 16            # the most dimensions that the projection keeps; more keep finer detail
n_components: 8             # the most Gaussians in each class's mixture; more need more data
tokens_per_component: 200   # training tokens that each Gaussian needs, so the mixtures grow
                            # with the corpus; 0 always gives n_components
shrinkage: 100              # imagined tokens of the pooled covariance that each Gaussian gets; more
                            # guard against overfitting
ridge: 0.3                  # trains as if white noise of this share of the pooled variance were
                            # added; more gives broader Gaussians
number_of_epochs: 8         # the most passes of EM over the training data

# Projects the spectrum to n_dimensions, and fits full-covariance Gaussians to each vowel.
model: !new:smp_speechbrain.ProjectedClassifier
    method: lda  # the directions that best separate the vowels
    n_dimensions: !ref <n_dimensions>
    n_components: !ref <n_components>
    frames_per_component: !ref <tokens_per_component>
    shrinkage: !ref <shrinkage>
    ridge: !ref <ridge>
    seed: !ref <seed>
