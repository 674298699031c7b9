"""The models, one in each file or folder. `registry` names them all."""
