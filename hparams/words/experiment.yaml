# The systems to run, with commas: shipped names, or the paths of YAML files
systems: mfcc_gmm,mfcc_malcom,mfcc_malcomx,mfcc_hmm,smp_hmm
snrs: clean               # noise in training and test alike
unseen_snrs: ""           # trained clean, tested in speech-shaped and in narrow-band noise
score_training_data: false  # also report the accuracy on the training data
speaker_pattern: ""       # a regular expression whose first group finds the speaker in a path
