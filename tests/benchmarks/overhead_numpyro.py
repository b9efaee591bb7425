"""`dlt` by MCMC beside NumPyro's own `MCMC` on the same model, on M3's quarterly series.

The medians leave out the first turn, in which both compile.
"""

from functools import partial

import jax
from numpyro.infer import MCMC, NUTS
from timing import compare, competition, through_manycast

from manycast import Panel, Task
from manycast_bayesian.density import Data, model
from manycast_bayesian.models import Dlt
from manycast_bayesian.series import series_of

data, table, arrays = competition("m3_quarterly", 2)
ours = Dlt(estimator="mcmc", unconverged="keep")
padded = [Data.of(one) for one in series_of(Panel.of(arrays), Task(8, seasons=(4,)))]
kernel = NUTS(
    partial(model, ours.equations), dense_mass=True, target_accept_prob=0.9, max_tree_depth=8
)
sampler = MCMC(kernel, num_warmup=ours.warmup, num_samples=ours.draws, progress_bar=False)


@jax.jit
@partial(jax.vmap, in_axes=(0, None))
def chains(key, series):
    """Called plainly, `run` compiles again for each series, which would flatter the wrapper."""
    sampler.run(key, series)
    return sampler.get_samples()


def library():
    with jax.enable_x64(True):
        keys = jax.random.split(jax.random.key(0), ours.chains)
        jax.block_until_ready([chains(keys, series) for series in padded])


entry = {"use": "dlt", **ours.model_dump(exclude_defaults=True)}
compare("dlt by MCMC", through_manycast(data, table, entry, 8), library)
