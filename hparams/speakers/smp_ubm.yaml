# A GMM-UBM on Gabor atoms that are learned to tell speakers apart. Each speaker is adapted from one
# universal background model (UBM).

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/speaker_atoms, parts/ubm]

baselines: [mfcc_ubm]       # the report tests the difference from these, if they ran

n_atoms: 96                 # features a frame, learned from as many Gabor atoms; more keep finer
                            # spectral detail
n_components: 32            # the most Gaussians in the UBM; more need more data and time
relevance: 8                # MAP relevance factor: the frames that move a mean half way from the
                            # UBM to the speaker's own; more keeps speakers nearer the UBM
number_of_epochs: 3         # the most passes of EM over the training data
