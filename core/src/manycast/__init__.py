"""manycast: one spec in, a backtested and blended forecast out.

Every public name is listed in `__init__.pyi`. Each is imported on first use, so that the command
line starts quickly. The packages are layers, and each imports only from those before it:
`contract`, `registry`, then `data`, `models` and `execution`, `engine`, `api`, and `cli`.
"""

import lazy_loader

import manycast.contract.keeping  # noqa: F401 (it notes the time of this import)

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
