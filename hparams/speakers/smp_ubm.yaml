# A MAP-adapted GMM-UBM on speaker-discriminant Gabor atoms.
seed: 0
sample_rate: 16000
baselines: [mfcc_ubm]

n_mels: 256
win_length: 64
hop_length: 20
speech_range_db: 25

n_atoms: 96
n_ripples: 8
n_frames: 1
generic: 0.02
ridge: 0.02

n_components: 32
frames_per_component: 1000
covariance: full
shrinkage: 200
variance_floor: 0.01

relevance: 8
top_k: 0
acoustic_scale: 0.25
weight_scale: 0.4
persistence: 0.3
reach: 25
offset_scale: 0.8
session_share: 0.6
spread_scale: 0.1

number_of_epochs: 3
tolerance: 0.01

front_end: !new:smp_speechbrain.SpeechFrames
    features: !name:smp_speechbrain.LogMel
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    win_length: !ref <win_length>
    hop_length: !ref <hop_length>
    speech_range_db: !ref <speech_range_db>

transform: !new:smp_speechbrain.SharedAtoms
    n_bands: !ref <n_mels>
    n_atoms: !ref <n_atoms>
    n_ripples: !ref <n_ripples>
    n_frames: !ref <n_frames>
    generic: !ref <generic>
    ridge: !ref <ridge>

universal: !new:smp_speechbrain.GaussianMixture
    n_components: !ref <n_components>
    frames_per_component: !ref <frames_per_component>
    covariance: !ref <covariance>
    shrinkage: !ref <shrinkage>
    variance_floor: !ref <variance_floor>
    seed: !ref <seed>

model: !new:smp_speechbrain.SpeakerModels
    universal: !ref <universal>
    relevance: !ref <relevance>
    top_k: !ref <top_k>
    acoustic_scale: !ref <acoustic_scale>
    weight_scale: !ref <weight_scale>
    persistence: !ref <persistence>
    reach: !ref <reach>
    offset_scale: !ref <offset_scale>
    session_share: !ref <session_share>
    spread_scale: !ref <spread_scale>
