# SMP/EM with the algorithm and sizes of Wang, Lee and Juang's paper. Where the paper is silent, these
# are the readings that did best on development speakers. docs/results.md compares the others.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/common, parts/em]

baselines: [mfcc_gmm]       # the report tests the difference from these, if they ran

n_mels: 20                  # mel bands in the spectrum; more resolve finer detail
win_length: 25              # ms in the analysis window; longer resolves frequency, and blurs time
f_max: 4000                 # Hz at the top of the highest mel band; anything above is ignored
compression: 0.0            # power to which the mel spectrum is raised; 1 is the paper's raw power,
                            # on which the method fails, and 0 takes logs
n_clusters: 4               # clusters (sets of atoms) in each vowel; more need more data
n_components: 4             # diagonal Gaussians in each cluster; more need more data
n_atoms: 9                  # the most Gabor atoms for each cluster, as in the paper
stop_fraction: 0.0          # pursuit ends at the first atom with at most this share of the
                            # cluster's variance. The paper has 0.05; 0 gives every cluster n_atoms
number_of_epochs: 8         # the most passes of EM over the training data

# Turns each vowel token into the mel spectrum of its centre frame.
front_end: !new:smp_speechbrain.TokenSpectra
    f_max: !ref <f_max>
    pitch_warp: 0  # no vocal tract length normalisation
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    win_length: !ref <win_length>
    compression: !ref <compression>

# Each cluster takes the Gabor atoms of most energy, and models their coefficients with Gaussians.
# What they leave is white noise; PaperSMPClassifier ignores it instead.
model: !new:smp_speechbrain.ResidualSMPClassifier
    n_clusters: !ref <n_clusters>
    n_components: !ref <n_components>
    n_atoms: !ref <n_atoms>
    stop_fraction: !ref <stop_fraction>
    seed: !ref <seed>
