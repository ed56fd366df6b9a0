# A small x-vector speaker classifier. `features` chooses its front end.
seed: 0
__set_seed: !apply:speechbrain.utils.seed_everything [!ref <seed>]

data_folder: !PLACEHOLDER
output_folder: !ref results/xvector/<features>
protocol: reynolds   # for TIMIT: reynolds or sincnet
allow_pipes: false   # run the commands in a wav.scp
development: false   # score held-out training sentences, and leave the test set unread

features: fbank      # fbank or smp
sample_rate: 16000
n_mels: 80
n_features: !ref <n_mels>  # smp may have fewer atoms than bands
atoms_file: null     # smp: compute_features.ckpt of the `atoms` command, or null for the fixed bank
requires_grad: false # smp: train the atoms with the network

compute_features: !apply:speechbrain.utils.hparams.choice
    value: !ref <features>
    choices:
        fbank: !new:speechbrain.lobes.features.Fbank
            sample_rate: !ref <sample_rate>
            f_max: !ref <sample_rate> // 2
            n_mels: !ref <n_mels>
        smp: !new:smp_speechbrain.SMPFeatures
            sample_rate: !ref <sample_rate>
            n_mels: !ref <n_mels>
            n_atoms: !ref <n_features>
            atoms_file: !ref <atoms_file>
            requires_grad: !ref <requires_grad>

number_of_epochs: 30
batch_size: 32
crop_seconds: 1.0
lr: 0.004
weight_decay: 0.05
label_smoothing: 0.1
channels: 64
pooled_channels: 192
embedding_size: 128

normalise: !new:speechbrain.nnet.normalization.BatchNorm1d
    input_size: !ref <n_features>

embedding_model: !new:speechbrain.lobes.models.Xvector.Xvector
    in_channels: !ref <n_features>
    tdnn_blocks: 3
    tdnn_channels: [!ref <channels>, !ref <channels>, !ref <pooled_channels>]
    tdnn_kernel_sizes: [3, 3, 1]
    tdnn_dilations: [1, 2, 1]
    lin_neurons: !ref <embedding_size>

modules:
    compute_features: !ref <compute_features>
    normalise: !ref <normalise>
    embedding_model: !ref <embedding_model>

# train.py gives it the number of speakers.
classifier: !name:speechbrain.lobes.models.Xvector.Classifier
    input_shape: [null, null, !ref <embedding_size>]
    lin_blocks: 0

# Weight decay spares the front end: train.py puts it in a group of its own.
opt_class: !name:torch.optim.AdamW
    lr: !ref <lr>
    weight_decay: !ref <weight_decay>

lr_annealing: !new:speechbrain.nnet.schedulers.LinearScheduler
    initial_value: !ref <lr>
    final_value: 0.0
    epoch_count: !ref <number_of_epochs> + 1

epoch_counter: !new:speechbrain.utils.epoch_loop.EpochCounter
    limit: !ref <number_of_epochs>

train_logger: !new:speechbrain.utils.train_logger.FileTrainLogger
    save_file: !ref <output_folder>/train_log.txt
