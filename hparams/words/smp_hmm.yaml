# A left-to-right HMM for each word, whose states each learn time-frequency Gabor atoms.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/word_audio, parts/smp_hmm, parts/word_mmi]

baselines: [mfcc_gmm, mfcc_hmm]  # the report tests the difference from these, if they ran
featured: true              # true makes the report show this system in detail

n_mels: 12                  # mel bands in the spectrum; more resolve finer detail
n_states: 10                # states in each class's left-to-right HMM; more follow finer timing
n_atoms: 24                 # the most Gabor atoms for each cluster; more describe finer detail
n_components: 4             # the most Gaussians in each state; more need more data
frames_per_component: 2000  # training frames that each Gaussian needs, so the mixtures grow
                            # with the corpus; 0 always gives n_components
shrinkage: 1000             # imagined frames of the pooled covariance that each Gaussian gets; more
                            # guard against overfitting
ridge: 0.3                  # trains as if white noise of this share of the pooled variance were
                            # added; more gives broader Gaussians
number_of_epochs: 3         # the most passes of EM over the training data
mmi_learning_rate: 0.03     # Adam's largest step size; larger moves faster and less steadily

# Turns a word into log-mel frames 10 ms apart, each stacked with its neighbours.
front_end: !new:smp_speechbrain.SpeechFrames
    features: !name:smp_speechbrain.NoiseFloor  # covers whatever is very faint
        noise_floor_db: !ref <noise_floor_db>
        features: !name:smp_speechbrain.LogMel  # computes each frame's log-mel spectrum
    detector: !ref <word_detector>
    trim: true  # only the word and its margins are kept
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    n_frames: !ref <n_frames>
    frame_step: !ref <frame_step>
    remove_mean: !ref <remove_mean>
    speech_range_db: !ref <speech_range_db>

# One hidden Markov model (HMM) for each word, between optional silences that all the words share.
model: !new:smp_speechbrain.WordHMM
    emissions: !new:smp_speechbrain.SMPClassifier  # atoms and Gaussians for each state
        n_atoms: !ref <n_atoms>
        n_clusters: !ref <n_clusters>
        n_components: !ref <n_components>
        tokens_per_component: !ref <frames_per_component>
        shrinkage: !ref <shrinkage>
        ridge: !ref <ridge>
        n_frames: !ref <n_frames>
        seed: !ref <seed>
    n_states: !ref <n_states>
