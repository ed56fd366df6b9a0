# The systems to run, with commas: shipped names, or the paths of YAML files
systems: smp_features
use_labels: true          # tell the speakers or folders apart, where there are several
protocol: reynolds        # for TIMIT: whose test sentences are left out, reynolds or sincnet
