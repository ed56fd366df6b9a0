"""Train and test one system: python train.py hparams/mfcc_malcomx.yaml --data_folder D"""

import sys

from smp_speechbrain.cli import main

if __name__ == "__main__":
    defaults = ["--output_folder", "exp/train"]
    sys.exit(main(["anomalies", *defaults, "--systems", *sys.argv[1:]]))
