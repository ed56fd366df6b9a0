# Discriminative refinement by maximum mutual information (MMI), after EM. A system name that ends
# in _mmi adds these keys to that system. A small corpus gives few steps, so it is moved less.

mmi_epochs: 6               # passes over the training data; 0 turns the refinement off
mmi_steps: 240              # the most gradient steps in all, which shortens a large corpus's epochs
mmi_batch_size: 512         # tokens or words for each step; more are steadier, and give fewer steps
mmi_noise: 0.15             # white noise added to the features, as a share of their standard
                            # deviation; more guards against overfitting
mmi_speakers: 0             # with fewer training speakers than this there is no refinement, which
                            # would learn their voices
mmi_patience: 4             # if the corpus has a valid/ part: epochs without a better loss on it,
                            # after which refinement stops
mmi_learning_rate: 0.02     # Adam's largest step size; larger moves faster and less steadily
mmi_weight_decay: 0.0       # L2 penalty on the change; more keeps the model nearer the EM solution

# The optimizer that takes the steps.
mmi_optimizer: !name:torch.optim.Adam
    lr: !ref <mmi_learning_rate>
    betas: [0.9, 0.99]
    weight_decay: !ref <mmi_weight_decay>
