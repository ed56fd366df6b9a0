"""Package layout. The metadata is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    # The top-level hparams/ is the only copy of the YAML files; it ships as a subpackage.
    packages=[*find_packages(include=["smp_speechbrain*"]), "smp_speechbrain.hparams"],
    package_dir={"smp_speechbrain.hparams": "hparams"},
    package_data={
        "smp_speechbrain": ["py.typed", "background.ckpt"],
        "smp_speechbrain.hparams": ["*/*.yaml"],
    },
    include_package_data=False,
)
