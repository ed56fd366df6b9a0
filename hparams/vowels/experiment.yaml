# The systems to run, with commas: shipped names, or the paths of YAML files
systems: mfcc_gmm,mfcc_best,mfcc_warped,smp_paper,smp,pca,lda,mfcc_segment,smp_segment
snrs: clean,30,20,10      # noise in training and test alike
unseen_snrs: "10"         # trained clean, tested in speech-shaped and in narrow-band noise
labels: ""                # the vowels, with commas; by default TIMIT's nine, or else all
tier: ""                  # the TextGrid tier
speaker_pattern: ""       # a regular expression whose first group finds the speaker in a path
score_training_data: true  # also report the accuracy on the training data
test_set: full            # for full TIMIT: full, or core for its 24 core test speakers
report_audio: linked      # the suspects' audio: linked (files beside the report), embedded or none
