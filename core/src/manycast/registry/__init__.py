"""Finding the installed plugins, and reading a spec."""

from manycast.registry.plugins import Registry as Registry
