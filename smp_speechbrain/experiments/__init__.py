"""The tasks, their metrics and the report."""

import logging

# SpeechBrain warns on import that it cannot save figures, which we never ask of it.
logging.getLogger("speechbrain.utils.train_logger").addFilter(
    lambda record: "torchvision" not in record.getMessage()
)
