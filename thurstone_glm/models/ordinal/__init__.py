"""One ordinal model, with a cut rule for each protocol that has a criterion."""
