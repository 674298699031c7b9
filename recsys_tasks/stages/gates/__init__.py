"""The checks that decide whether a run is published. `run_gates` applies them all."""
