import torch
from torch.testing import assert_close

from smp_speechbrain.mixture.inverses import inverted


def test_the_kept_inverse_is_never_stale():
    root = torch.randn(3, 4, 4, generator=torch.Generator().manual_seed(0)).double()
    covariances = root @ root.mT + torch.eye(4)
    for change in (0, 0, 1):
        covariances[0, 0, 0] += change
        precision, log_variances = inverted(covariances)
        assert_close(precision, covariances.inverse())
        assert_close(log_variances.sum(-1), covariances.logdet())
        precision.zero_()
    inverted(covariances.requires_grad_())[1].sum().backward()
    assert_close(covariances.grad, covariances.detach().inverse())
