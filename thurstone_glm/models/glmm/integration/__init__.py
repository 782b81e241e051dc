"""The likelihoods with the random effects integrated out.

They share `marginal`, and `methods` chooses among them.

- One effect: `quadrature`, on `integral`; `lattice` is quicker for an intercept.
- Several: `grid`, on `nodes`, and `crossed` for groups that are not nested.
- Approximate, for any size: `laplace`, on `sparse` and `smoothing`, with `correction`.
"""
