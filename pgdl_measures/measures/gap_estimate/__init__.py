"""An estimate of the generalization gap itself."""
