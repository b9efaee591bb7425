"""The methods that plugins add to a `Run` are looked up when they are called.

`methods.pyi` declares those of manycast's own plugins, so that editors can complete them.
"""


class PluginMethods:
    """The base of `Run`, which is empty when a program runs."""
