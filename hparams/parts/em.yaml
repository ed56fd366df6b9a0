# How long a model is trained by expectation-maximisation (EM).

number_of_epochs: 8         # the most passes of EM over the training data
tolerance: 0.001            # EM stops early when an epoch changes its objective by less than this,
                            # in nats a frame or token
