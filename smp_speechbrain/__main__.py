"""`python -m smp_speechbrain`, which `torchrun -m` needs."""

import sys

from smp_speechbrain.cli import main

if __name__ == "__main__":
    sys.exit(main())
