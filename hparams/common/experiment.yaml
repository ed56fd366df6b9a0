data_folder: ""
seed: 0
sample_rate: 0            # 0: the corpus's lowest rate, up to 16000
allow_pipes: false        # run the commands in a wav.scp
checkpoint_seconds: 10.0  # the least time between checkpoints
