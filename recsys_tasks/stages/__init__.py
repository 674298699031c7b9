"""The stages of a run, one in each file. `recsys_pipelines.jobs` gives their order."""
