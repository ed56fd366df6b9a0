# An SMP-HMM classifier: a left-to-right hidden Markov model for each class, whose states each learn
# their own time-frequency Gabor atoms. The front end must stack n_frames log-mel frames.

n_frames: 3                 # frames that an atom spans; above 1, atoms also describe change in time
frame_step: 3               # hops of 10 ms between those frames; more make an atom span a longer
                            # time
n_states: 3                 # states in each class's left-to-right HMM; more follow finer timing
n_atoms: 24                 # the most Gabor atoms for each cluster; more describe finer detail
n_clusters: 1               # the most clusters (sets of atoms) in a state; more need more data
shrinkage: 1000             # imagined frames of the pooled covariance that each Gaussian gets; more
                            # guard against overfitting
ridge: 0.3                  # trains as if white noise of this share of the pooled variance were
                            # added; more gives broader Gaussians
number_of_epochs: 3         # the most passes of EM over the training data
tolerance: 0.01             # EM stops early when an epoch changes its objective by less than this,
                            # in nats a frame

# One hidden Markov model (HMM) for each class. The class of highest likelihood wins.
model: !new:smp_speechbrain.HMMClassifier
    emissions: !new:smp_speechbrain.SMPClassifier  # atoms and Gaussians for each state
        n_atoms: !ref <n_atoms>
        n_clusters: !ref <n_clusters>
        shrinkage: !ref <shrinkage>
        ridge: !ref <ridge>
        n_frames: !ref <n_frames>
        seed: !ref <seed>
    n_states: !ref <n_states>
