"""The settings of `recsys.toml`. Those of the input, rules and models are beside their code."""
