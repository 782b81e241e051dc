"""The models. Each supplies a log-likelihood and its derivatives."""
