# The systems to run, with commas: shipped names, or the paths of YAML files
systems: mfcc_gmm,mfcc_ubm,smp_ubm,mfcc_malcomx,smp_malcomx
protocol: reynolds        # for TIMIT: reynolds or sincnet
variants: ""              # harder tests, of little,few,telephone,mismatch,strangers,latecomers
augment: true             # also train on a copy of each recording in another channel and noise
universal_hours: 3.0      # the most audio for the transform and the background model; 0 for all
background: ""            # empty starts from the shipped background, and none trains from scratch;
                          # a MODEL lends its own background model and thresholds
trials: ""                # a Kaldi or VoxCeleb trial list
speaker_pattern: ""       # a regular expression whose first group finds the speaker in a path
impostors: 0              # other speakers that each test clip is tried against; 0 for all, or 10 with paths
