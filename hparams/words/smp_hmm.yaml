# A left-to-right HMM for each word, whose states each learn time-frequency Gabor atoms.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/common, parts/smp_hmm]

baselines: [mfcc_gmm, mfcc_hmm]  # the report tests the difference from these, if they ran
featured: true              # true makes the report show this system in detail

n_mels: 12                  # mel bands in the spectrum; more resolve finer detail
remove_mean: true           # true subtracts each recording's mean frame, removing a fixed channel
speech_range_db: 30         # frames more than this many dB below the peak are cut off the word's
                            # ends
n_states: 8                 # states in each class's left-to-right HMM; more follow finer timing
n_atoms: 24                 # the most Gabor atoms for each cluster; more describe finer detail
shrinkage: 100000           # imagined frames of the pooled covariance that each Gaussian gets; more
                            # guard against overfitting
ridge: 0.1                  # trains as if white noise of this share of the pooled variance were
                            # added; more gives broader Gaussians
number_of_epochs: 3         # the most passes of EM over the training data

# Turns a word into log-mel frames 10 ms apart, each stacked with its neighbours.
front_end: !new:smp_speechbrain.SpeechFrames
    features: !name:smp_speechbrain.LogMel  # computes each frame's log-mel spectrum
    trim: true  # silence is cut off the ends, and pauses are kept
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    n_frames: !ref <n_frames>
    frame_step: !ref <frame_step>
    remove_mean: !ref <remove_mean>
    speech_range_db: !ref <speech_range_db>
