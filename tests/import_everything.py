"""Import every module, and build the help of every command. `make lowest` runs this."""

import importlib
import pkgutil

from deploy.reference import reference_page

names = [
    module.name
    for package in ("spamicity", "spamicity_cli", "stream", "trainer")
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
    if not module.name.endswith("__main__")
]
for name in names:
    importlib.import_module(name)
reference_page()
print(f"Imported {len(names)} modules.")
