# Discriminative refinement for words.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/mmi]

mmi_batch_size: 64          # words for each step; more are steadier, and give fewer steps
mmi_noise: 0.0              # white noise added to the features, as a share of their standard
                            # deviation; more guards against overfitting
mmi_speakers: 10            # with fewer training speakers than this there is no refinement, which
                            # would learn their voices
mmi_learning_rate: 0.04     # Adam's largest step size; larger moves faster and less steadily
