# The front end that `atoms` fits.
seed: 0
sample_rate: 16000

n_mels: 80
n_atoms: 40
n_frames: 1
frame_step: 2
win_length: 25
n_fft: null
f_min: 0
f_max: null

compute_features: !new:smp_speechbrain.SMPFeatures
    sample_rate: !ref <sample_rate>
    n_mels: !ref <n_mels>
    n_atoms: !ref <n_atoms>
    n_frames: !ref <n_frames>
    frame_step: !ref <frame_step>
    win_length: !ref <win_length>
    n_fft: !ref <n_fft>
    f_min: !ref <f_min>
    f_max: !ref <f_max>
