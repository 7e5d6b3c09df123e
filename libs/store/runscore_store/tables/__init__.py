"""Every table, in a module for each feature. A test holds the migrations against these declarations."""

import importlib
import pkgutil

# Importing a module adds its tables to `SQLModel.metadata`, which must be whole wherever it is read.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
