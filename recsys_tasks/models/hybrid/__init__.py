"""The default model: candidates from several members, ordered by a learned ranker."""
