data_folder: ""
seed: 0
sample_rate: 0            # 0: the corpus's own rate, up to 16000
allow_pipes: false        # run the commands in a wav.scp
checkpoint_seconds: 10.0  # the least time between checkpoints
overwrite: false          # replace files that this task did not write, or that were changed
