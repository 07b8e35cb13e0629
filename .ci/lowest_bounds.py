"""Print the lowest version that pyproject.toml allows of each library that users install, as constraints for pip."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirement in project["dependencies"] + project["optional-dependencies"]["cluster"]:
    name, bound = requirement.split(">=")
    print(re.sub(r"\[.*\]", "", name) + "==" + bound)  # a constraint may name no extra
