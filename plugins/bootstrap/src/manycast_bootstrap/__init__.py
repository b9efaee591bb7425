"""Sample paths for manycast: the residual bootstrap and bagged ETS."""
