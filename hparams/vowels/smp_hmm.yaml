# A left-to-right HMM for each vowel, whose states each learn time-frequency Gabor atoms.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/common, parts/smp_hmm]

baselines: [mfcc_gmm, mfcc_hmm]  # the report tests the difference from these, if they ran
featured: true              # true makes the report show this system in detail

n_mels: 16                  # mel bands in the spectrum; more resolve finer detail
f_max: 5500                 # Hz at the top of the highest mel band; anything above is ignored
n_states: 3                 # states in each class's left-to-right HMM; more follow finer timing
n_atoms: 24                 # the most Gabor atoms for each cluster; more describe finer detail
number_of_epochs: 3         # the most passes of EM over the training data

# Turns each vowel token into log-mel frames 10 ms apart, each stacked with its neighbours.
front_end: !new:smp_speechbrain.SpeechFrames
    features: !name:smp_speechbrain.LogMel  # computes each frame's log-mel spectrum
    speech_range_db: null  # every frame counts, however quiet
    in_context: true  # windows at the vowel's edges see the audio around it
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    n_frames: !ref <n_frames>
    frame_step: !ref <frame_step>
    f_max: !ref <f_max>
