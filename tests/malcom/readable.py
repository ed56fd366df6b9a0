"""The readable equations, applied to a `PathProblem` of one sequence."""

import torch

from smp_speechbrain.malcom import equations


def dense_basis(problem):
    """B as a matrix [T, K]."""
    return problem.basis.to_frames(torch.eye(len(problem.basis), dtype=problem.slopes.dtype))


def log_likelihood(problem, knots):
    """Eq. 4 for knots [..., K, d]."""
    path = dense_basis(problem) @ knots
    return equations.path_log_likelihood(
        problem.log_emissions, path, problem.biases, problem.slopes, problem.weights
    )


def log_joint(problem, knots):
    return log_likelihood(problem, knots) + equations.gaussian_log_prior(knots, problem.prior_means)


def lower_bound(problem, posterior):
    parameters = (problem.biases, problem.slopes, problem.prior_means)
    return equations.evidence_lower_bound(
        problem.log_emissions, dense_basis(problem), *parameters, posterior, problem.weights
    )
