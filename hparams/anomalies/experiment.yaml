systems: frame_distance,mfcc_gmm,mfcc_malcom,mfcc_malcomx,detector
