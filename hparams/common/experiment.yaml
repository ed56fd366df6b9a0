data_folder: ""           # a corpus, Kaldi data directories or manifests
data_root: ""             # what {data_root} stands for in a manifest; by default its own folder
output_folder: ""         # where models and results go; a rerun resumes there
stage: ""                 # run only this stage, on what the stage before it wrote
seed: 0                   # of every random start and every added noise
sample_rate: 0            # in Hz; 0 takes the corpus's own rate, up to 16000
allow_pipes: false        # run the commands in a wav.scp
allow_code: false         # load models that hold code from outside this package
checkpoint_seconds: 10.0  # the least time between checkpoints
overwrite: false          # replace files that this task did not write, or that were changed
