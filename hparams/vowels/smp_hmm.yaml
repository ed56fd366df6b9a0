# Left-to-right HMMs whose states each learn time-frequency atoms on a short window.
seed: 0
sample_rate: 16000
baselines: [mfcc_gmm, mfcc_hmm]
featured: true

n_mels: 16
n_frames: 3
frame_step: 3
f_max: 5500

n_states: 3
n_atoms: 24
n_clusters: 1
shrinkage: 1000
ridge: 0.3

number_of_epochs: 3
tolerance: 0.01

front_end: !new:smp_speechbrain.SpeechFrames
    features: !name:smp_speechbrain.LogMel
    speech_range_db: null
    in_context: true
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    n_frames: !ref <n_frames>
    frame_step: !ref <frame_step>
    f_max: !ref <f_max>

model: !new:smp_speechbrain.HMMClassifier
    emissions: !new:smp_speechbrain.SMPClassifier
        n_atoms: !ref <n_atoms>
        n_clusters: !ref <n_clusters>
        shrinkage: !ref <shrinkage>
        ridge: !ref <ridge>
        n_frames: !ref <n_frames>
        seed: !ref <seed>
    n_states: !ref <n_states>
