# Plain MALCOM for each word, on MFCC frames that one shared codebook quantises.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/word_mfcc, parts/word_path]

baselines: [mfcc_gmm]       # the report tests the difference from these, if they ran

n_mfcc: 9                   # cepstral coefficients, at most n_mels; more keep finer spectral detail
n_components: 64            # k-means centres in the codebook; more quantise the frames more finely
n_dimensions: 4             # dimensions of the continuity map, the space in which the hidden path
                            # moves; more let it follow more kinds of change
number_of_epochs: 5         # the most passes of EM over the training data

# Vector quantisation: replaces each frame by the number of its nearest k-means centre.
transform: !new:smp_speechbrain.KMeans
    n_components: !ref <n_components>
    seed: !ref <seed>

# One model for each word. The word of highest likelihood wins.
model: !new:smp_speechbrain.WordModels
    template: !new:smp_speechbrain.Malcom  # copied and trained for each word
        n_components: !ref <n_components>
        n_dimensions: !ref <n_dimensions>
        cutoff_hz: !ref <cutoff_hz>
        n_mean_points: !ref <n_mean_points>
        solver_steps: !ref <solver_steps>
