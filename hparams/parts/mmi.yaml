# Discriminative refinement by maximum mutual information (MMI), after EM. A system name that ends
# in _mmi adds these keys to that system.

mmi_epochs: 40              # the most gradient steps, each over all of the training data
mmi_patience: 4             # epochs without a better validation loss after which refinement stops
mmi_learning_rate: 0.02     # Adam's step size; larger moves faster and less steadily
mmi_weight_decay: 0.001     # L2 penalty on the change; more keeps the model nearer the EM solution

# The optimizer that takes the steps.
mmi_optimizer: !name:torch.optim.Adam
    lr: !ref <mmi_learning_rate>
    weight_decay: !ref <mmi_weight_decay>
