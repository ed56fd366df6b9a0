systems: mfcc_gmm,mfcc_ubm,smp_ubm,mfcc_malcomx,smp_malcomx
protocol: reynolds        # for TIMIT: reynolds or sincnet
variants: ""              # of little,few,telephone,mismatch,strangers,latecomers
augment: true             # also train on a copy of each recording in another channel and noise
universal_hours: 3.0      # the most audio for the atoms and universal model; 0 for all of it
background: ""            # a MODEL whose atoms, universal model and thresholds are reused
trials: ""                # a Kaldi or VoxCeleb trial list
speaker_pattern: ""       # a regular expression whose first group finds the speaker in a path
