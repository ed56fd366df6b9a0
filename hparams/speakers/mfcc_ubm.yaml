# A GMM-UBM on MFCC: each speaker is adapted from one universal background model (UBM).

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/speaker_mfcc, parts/ubm]

baselines: [mfcc_gmm]       # the report tests the difference from these, if they ran

n_mfcc: 96                  # cepstral coefficients, at most n_mels; more keep finer spectral detail
n_components: 32            # the most Gaussians in the UBM; more need more data and time
relevance: 8                # MAP relevance factor: the frames that move a mean half way from the
                            # UBM to the speaker's own; more keeps speakers nearer the UBM
number_of_epochs: 3         # the most passes of EM over the training data
