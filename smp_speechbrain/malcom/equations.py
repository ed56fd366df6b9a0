"""The equations of the MALCOM X paper (Hogden and Scovel), written to be read.

Each function is one equation for one sequence, and makes no attempt at speed. The tests hold the
fast versions to these. Probabilities that could underflow are passed as logs.

    A = a₁ … a_T   the frames                            frames          [T, D]
    c              a Gaussian component, one of C
    p(aₜ | c)      the emission likelihood               log_emissions   [T, C]
    X = x₁ … x_T   a path through the continuity map     path            [T, d]
    b, m           the map: each component's bias        biases          [C]
                   and slope                             slopes          [C, d]
    θ              the knots that a smooth path follows  knots           [K, d]
    B              the low-pass filter, X = B θ          basis           [T, K]

Where a shape starts with `...`, a function also takes many paths at once. Integrals over paths are
sums over N paths on a regular grid, each of which stands for a cell of `cell_volume`.

The three functions at the end have no number: they are this package's own choices.
"""

import itertools
import math

import torch
from torch import Tensor
from torch.distributions import MultivariateNormal, Normal, kl_divergence


def gmm_log_likelihood(log_emissions: Tensor, weights: Tensor) -> Tensor:
    """Eq. 1. A Gaussian mixture with fixed `weights` [C]. The order of the frames plays no part.

    log p(A) = Σₜ log Σ_c P(c) p(aₜ | c)
    """
    return torch.logsumexp(weights.log() + log_emissions, dim=-1).sum()


def frame_log_likelihoods(log_emissions: Tensor, log_weights: Tensor) -> Tensor:
    """Eq. 2. Each frame is a mixture whose weights [..., T, C] the path sets. Returns [..., T].

    log p(aₜ | xₜ) = log Σ_c p(aₜ | c, xₜ) P(c | xₜ)
    """
    return torch.logsumexp(log_emissions + log_weights, dim=-1)


def emission_log_likelihoods(frames: Tensor, means: Tensor, covariances: Tensor) -> Tensor:
    """Eq. 3. Once the component is known, the path says no more about the frame. Returns [T, C].

        p(aₜ | c, xₜ) = p(aₜ | c) = N(aₜ; μ_c, Σ_c)

    `means` are [C, D] and `covariances` [C, D, D].
    """
    return MultivariateNormal(means, covariances).log_prob(frames[:, None])


def path_log_likelihood(
    log_emissions: Tensor,
    path: Tensor,
    biases: Tensor,
    slopes: Tensor,
    frame_weights: Tensor | float = 1.0,
) -> Tensor:
    """Eq. 4. Frames are independent given the path [..., T, d]. Returns [...].

        log p(A | X) = Σₜ log Σ_c p(aₜ | c) P(c | xₜ)

    In the paper every frame counts once. Here `frame_weights` [T] may scale their terms.
    """
    log_weights = component_log_weights(path, biases, slopes)
    return (frame_weights * frame_log_likelihoods(log_emissions, log_weights)).sum(dim=-1)


def log_evidence(log_priors: Tensor, log_likelihoods: Tensor, cell_volume: float) -> Tensor:
    """Eq. 5. The likelihood of Eq. 4 [N], averaged over the prior [N] on paths.

    log p(A) = log ∫ p(X) p(A | X) dX
    """
    return torch.logsumexp(log_priors + log_likelihoods + math.log(cell_volume), dim=0)


def flat_log_prior(path: Tensor, basis: Tensor, density: float) -> Tensor:
    """Eq. 6. The paper's prior on a path [..., T, d]: all smooth paths are alike. Returns [...].

        p(X) = density if X is smooth, and 0 otherwise

    A path is smooth if some knots give it, X = B θ. The models use `gaussian_log_prior` instead,
    because no constant density over all such paths satisfies Eq. 7.
    """
    nearest_smooth_path = basis @ torch.linalg.pinv(basis) @ path
    is_smooth = (path - nearest_smooth_path).abs().amax(dim=(-2, -1)) < 1e-5
    return torch.where(is_smooth, math.log(density), -math.inf)


def prior_mass(log_priors: Tensor, cell_volume: float) -> Tensor:
    """Eq. 7. The integral of a prior [N] over all paths, which has to be 1.

    ∫ p(X) dX = 1
    """
    return (log_priors.exp() * cell_volume).sum()


def hmm_log_likelihood(
    log_emissions: Tensor, log_start: Tensor, log_transitions: Tensor, log_end: Tensor
) -> Tensor:
    """Eq. 8. The analogue of Eq. 9 in an HMM: a sum over every sequence of states S.

        log p(A) = log Σ_S p(A, S)

    Viterbi decoding keeps only the largest term, as Eq. 11 does. `log_emissions` are [T, states],
    `log_start` and `log_end` [states], and `log_transitions` [from, to].
    """
    n_frames, n_states = log_emissions.shape
    log_joints = []
    for states in itertools.product(range(n_states), repeat=n_frames):
        emitted = sum(log_emissions[time, state] for time, state in enumerate(states))
        moved = sum(log_transitions[old, new] for old, new in itertools.pairwise(states))
        log_joints.append(log_start[states[0]] + emitted + moved + log_end[states[-1]])
    return torch.logsumexp(torch.stack(log_joints), dim=0)


def log_evidence_from_joint(log_joints: Tensor, cell_volume: float) -> Tensor:
    """Eq. 9. The same as Eq. 5, from the joint density [N], p(A, X) = p(X) p(A | X).

    log p(A) = log ∫ p(A, X) dX
    """
    return torch.logsumexp(log_joints + math.log(cell_volume), dim=0)


def best_path(paths: Tensor, log_joints: Tensor) -> Tensor:
    """Eq. 10. The one of the `paths` [N, ...] that has the highest joint density [N].

    X̂ = argmax p(A, X)
    """
    return paths[log_joints.argmax()]


def best_path_score(log_joints: Tensor) -> Tensor:
    """Eq. 11. The paper's stand-in for the evidence: the peak of Eq. 9's integrand [N].

    log p(A) ≈ log p(A, X̂)
    """
    return log_joints.max()


def most_probable_speaker(log_evidences: Tensor, speaker_priors: Tensor) -> Tensor:
    """Eq. 12. Identification picks the speaker i with the highest posterior of Eq. 13.

    î = argmax P(i | A)
    """
    return speaker_posteriors(log_evidences, speaker_priors).argmax(dim=-1)


def speaker_posteriors(log_evidences: Tensor, speaker_priors: Tensor) -> Tensor:
    """Eq. 13. Bayes' rule turns densities [..., speakers], of any size, into probabilities.

    0 ≤ P(i | A) = p(A | i) P(i) / Σⱼ p(A | j) P(j) ≤ 1
    """
    log_joints = log_evidences + speaker_priors.log()
    return torch.exp(log_joints - torch.logsumexp(log_joints, dim=-1, keepdim=True))


def best_path_speaker(log_joints: Tensor) -> Tensor:
    """Eq. 14. The speaker with the highest score of Eq. 11, from joint densities [speakers, N].

        argmax p(A | i) = argmax p(A, X̂ᵢ | i)

    This is an assumption, that Eqs. 5 and 11 put the same speaker first, and it can fail.
    """
    return torch.stack([best_path_score(of_speaker) for of_speaker in log_joints]).argmax()


def path_gradient(log_emissions: Tensor, path: Tensor, biases: Tensor, slopes: Tensor) -> Tensor:
    """Eq. 15. The gradient [T, d] of Eq. 4 with respect to each point of the path.

        ∂ log p(A | X) / ∂xₜ = Σ_c p(aₜ | c) ∇P(c | xₜ) / Σ_c p(aₜ | c) P(c | xₜ)

    For the softmax of `component_log_weights`, ∇P(c | x) = P(c | x) (m_c − Σⱼ P(j | x) mⱼ).
    The paper's flat prior adds nothing among smooth paths; the Gaussian one adds mean − θ.
    """
    # A factor that all of a frame's emissions share cancels, and keeps them from underflowing.
    emissions = torch.exp(log_emissions - log_emissions.amax(dim=1, keepdim=True))
    weights = component_log_weights(path, biases, slopes).exp()
    mean_slopes = weights @ slopes
    weight_gradients = weights[:, :, None] * (slopes - mean_slopes[:, None])  # [T, C, d]
    numerator = (emissions[:, :, None] * weight_gradients).sum(dim=1)
    denominator = (emissions * weights).sum(dim=1, keepdim=True)
    return numerator / denominator


def component_log_weights(path: Tensor, biases: Tensor, slopes: Tensor) -> Tensor:
    """The continuity map, whose form the paper leaves to earlier work. Returns [..., T, C].

    P(c | x) = exp(b_c + m_c·x) / Σⱼ exp(bⱼ + mⱼ·x)
    """
    return torch.log_softmax(biases + path @ slopes.T, dim=-1)


def gaussian_log_prior(knots: Tensor, prior_means: Tensor) -> Tensor:
    """The prior on knots [..., K, d] that takes the place of Eq. 6. Returns [...].

    θ ~ N(prior_means, I)
    """
    return Normal(prior_means, 1.0).log_prob(knots).sum(dim=(-2, -1))


def evidence_lower_bound(
    log_emissions: Tensor,
    basis: Tensor,
    biases: Tensor,
    slopes: Tensor,
    prior_means: Tensor,
    posterior: MultivariateNormal,
    frame_weights: Tensor | float = 1.0,
) -> Tensor:
    """The lower bound on Eq. 5 that the models train on, and by default score with.

    The variational `posterior` q is a Gaussian for each of the K knots. It gives the path a mean
    xₜ and a covariance Vₜ. Jensen's inequality, on the softmax's numerator and denominator, gives

        log p(A) ≥ Σₜ [ log Σ_c p(aₜ | c) exp(b_c + m_c·xₜ)
                       − log Σ_c exp(b_c + m_c·xₜ + ½ (m_c − zₜ)ᵀ Vₜ (m_c − zₜ)) ] − KL(q ‖ prior)

    for any points zₜ. It is nearly tightest at the mean slope, zₜ = Σ_c P(c | xₜ) m_c. Like q,
    the points stay fixed while the map is updated, so no gradient flows through them.
    """
    path = basis @ posterior.mean
    path_covariances = torch.einsum("tk,kij->tij", basis.square(), posterior.covariance_matrix)
    mean_slopes = (component_log_weights(path, biases, slopes).exp() @ slopes).detach()
    centred_slopes = slopes - mean_slopes[:, None]  # [T, C, d]
    logit_variances = ((centred_slopes @ path_covariances) * centred_slopes).sum(dim=-1)

    logits = biases + path @ slopes.T
    log_numerators = torch.logsumexp(log_emissions + logits, dim=1)
    log_denominators = torch.logsumexp(logits + logit_variances / 2, dim=1)
    prior = MultivariateNormal(prior_means, torch.eye(slopes.shape[1]).to(prior_means))
    divergence = kl_divergence(posterior, prior).sum()
    return (frame_weights * (log_numerators - log_denominators)).sum() - divergence
