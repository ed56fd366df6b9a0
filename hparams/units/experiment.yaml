systems: mfcc_kmeans,mfcc_malcomx
