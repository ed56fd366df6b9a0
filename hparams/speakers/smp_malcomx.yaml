# MALCOM X on Gabor atoms that are learned to tell speakers apart. It has the universal background
# model (UBM) of smp_ubm, so the difference between the two shows what the hidden paths add.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/speaker_atoms, parts/malcomx_speakers]

baselines: [mfcc_ubm, smp_ubm]  # the report tests the difference from these, if they ran
featured: true              # true makes the report show this system in detail

n_atoms: 96                 # features a frame, learned from as many Gabor atoms; more keep finer
                            # spectral detail
n_components: 32            # the most Gaussians in the UBM; more need more data and time
relevance: 8                # MAP relevance factor: the frames that move a mean half way from the
                            # UBM to the speaker's own; more keeps speakers nearer the UBM
n_dimensions: 8             # dimensions of the continuity map, the space in which the hidden path
                            # moves; more let it follow more kinds of change
n_drift: 24                 # factors of the time-varying offset of the means: this many global
                            # ones, and as many for each speaker; 0 is off
number_of_epochs: 3         # the most passes of EM over the training data
beam: 1.0                   # nats a frame; a speaker who is further behind the best without paths
                            # is left off the shortlist. More is slower, and null leaves nobody off
