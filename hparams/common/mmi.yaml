# Discriminative refinement. A system name that ends in _mmi adds these keys to that system.
mmi_epochs: 40
mmi_patience: 4
mmi_learning_rate: 0.02
mmi_weight_decay: 0.001  # pulls the steps back towards the EM solution
mmi_optimizer: !name:torch.optim.Adam
    lr: !ref <mmi_learning_rate>
    weight_decay: !ref <mmi_weight_decay>
