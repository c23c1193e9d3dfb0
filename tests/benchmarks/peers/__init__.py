"""Other projects' tools. Each script here runs in an environment of its own."""

import subprocess
import sys
from pathlib import Path

CACHE = Path(__file__).parents[3] / ".cache/bench"
NEEDS = {
    "online": ["online-conformal==1.0.2", "numpy<2", "pandas<2.2", "setuptools"],
    "batch": ["crepes==0.9.1", "mapie==1.6.0"],
    "nannyml": ["nannyml==0.13.1", "pandas<3", "scikit-learn<1.6", "category-encoders<2.7", "statsmodels"],
    "release": [f"git+{CACHE.parents[1].as_uri()}@479cc8b", "pyarrow"],
    "oracle": [f"git+{CACHE.parents[1].as_uri()}@ac7ce43"],
    "quix": ["quixstreams"],
}


def command(peer, script, *arguments):
    """The command that runs a script in the peer's environment, which is made on first use."""
    folder = CACHE / peer
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *NEEDS[peer]], check=True)
        (folder / "ready").touch()
    return [folder / "bin/python", Path(__file__).with_name(script), *map(str, arguments)]
