import torch
from torch.testing import assert_close

from smp_speechbrain.mixture.gaussians import inverted, natural_parameters
from smp_speechbrain.mixture.remembered import N_KEPT, remembered


def test_the_kept_inverse_is_never_stale():
    root = torch.randn(3, 4, 4, generator=torch.Generator().manual_seed(0)).double()
    covariances = root @ root.mT + torch.eye(4)
    for change in (0, 0, 1):
        covariances[0, 0, 0] += change
        precision, log_variances = inverted(covariances)
        assert_close(precision, covariances.inverse())
        assert_close(log_variances.sum(-1), covariances.logdet())
        natural_parameters(torch.zeros(3, 4).double(), covariances)[2].zero_()
    inverted(covariances.requires_grad_())[1].sum().backward()
    assert_close(covariances.grad, covariances.detach().inverse())


def test_models_that_take_turns_are_each_worked_out_once():
    calls = []
    double = remembered(lambda values: calls.append(values.item()) or 2 * values)
    with torch.inference_mode():
        for value in [*range(N_KEPT), *range(N_KEPT), N_KEPT, 0]:
            assert double(torch.tensor(value)) == 2 * value
    assert calls == [*range(N_KEPT), N_KEPT, 0]
    assert not double(torch.tensor(0)).is_inference()
