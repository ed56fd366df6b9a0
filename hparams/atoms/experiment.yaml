systems: smp_features
use_labels: true          # tell the speakers or folders apart, where there are several
