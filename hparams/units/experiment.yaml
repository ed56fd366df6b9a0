# The systems to run, with commas: shipped names, or the paths of YAML files
systems: mfcc_kmeans,mfcc_malcomx
