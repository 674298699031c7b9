"""The commands. Each imports heavy libraries only when called, so that `--help` is quick."""
