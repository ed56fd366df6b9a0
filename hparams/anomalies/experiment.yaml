# The systems to run, with commas: shipped names, or the paths of YAML files
systems: frame_distance,mfcc_gmm,mfcc_malcom,mfcc_malcomx,detector
false_alarms: 1.0         # suspect spans a minute in unedited speech that is kept out of training
