# MALCOM X on SpeechBrain's MFCC. Its Gaussians are those of mfcc_ubm, so the
# difference between the two is that of the paths.
seed: 0
sample_rate: 16000
baselines: [mfcc_ubm]

n_mels: 128
n_mfcc: 96
deltas: false
win_length: 64
hop_length: 20
speech_range_db: 25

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

n_dimensions: 8
cutoff_hz: 8.0
solver_steps: 5
map_epochs: 2
shortlist: 5
bias_scale: 0.5
path_weight: 3.0
realign: false

n_drift: 24
drift_spacing: 25
drift_epochs: 4

number_of_epochs: 3
tolerance: 0.01

front_end: !new:smp_speechbrain.SpeechFrames
    features: !name:speechbrain.lobes.features.MFCC
        context: false
        n_mfcc: !ref <n_mfcc>
        deltas: !ref <deltas>
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    win_length: !ref <win_length>
    hop_length: !ref <hop_length>
    speech_range_db: !ref <speech_range_db>

universal: !new:smp_speechbrain.GaussianMixture
    n_components: !ref <n_components>
    frames_per_component: !ref <frames_per_component>
    covariance: !ref <covariance>
    shrinkage: !ref <shrinkage>
    variance_floor: !ref <variance_floor>
    seed: !ref <seed>

model: !new:smp_speechbrain.MalcomSpeakers
    universal: !new:smp_speechbrain.MalcomX
        frame_rate_hz: !ref 1000 / <hop_length>
        mixture: !ref <universal>
        acoustic_scale: !ref <acoustic_scale>
        n_dimensions: !ref <n_dimensions>
        cutoff_hz: !ref <cutoff_hz>
        solver_steps: !ref <solver_steps>
    relevance: !ref <relevance>
    top_k: !ref <top_k>
    weight_scale: !ref <weight_scale>
    persistence: !ref <persistence>
    reach: !ref <reach>
    offset_scale: !ref <offset_scale>
    session_share: !ref <session_share>
    spread_scale: !ref <spread_scale>
    shortlist: !ref <shortlist>
    bias_scale: !ref <bias_scale>
    path_weight: !ref <path_weight>
    realign: !ref <realign>
    n_drift: !ref <n_drift>
    drift_spacing: !ref <drift_spacing>
