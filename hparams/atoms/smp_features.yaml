# The front end that the `atoms` command fits: Gabor atoms (windowed cosines along the frequency
# axis) on a log-mel spectrum, for use in place of SpeechBrain's Fbank or MFCC.

# The shared files that this one starts from. A key below replaces theirs.
include: [parts/common]

n_mels: 80                  # mel bands in the spectrum; more resolve finer detail
n_atoms: 40                 # Gabor atoms, and so features a frame; more keep finer spectral detail
n_frames: 1                 # frames that an atom spans; above 1, atoms also describe change in time
frame_step: 2               # hops of 10 ms between those frames; more make an atom span a longer
                            # time
win_length: 25              # ms in the analysis window; longer resolves frequency, and blurs time
n_fft: null                 # samples in each FFT; null chooses enough for the window
f_min: 0                    # Hz at the bottom of the lowest mel band; anything below is ignored
f_max: null                 # Hz at the top of the highest mel band; null is half the sample rate

# Turns waveforms into the atoms' coefficients, as [batch, time, n_atoms].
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
