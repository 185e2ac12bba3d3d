from configparser import ConfigParser
from pathlib import Path

from setuptools import setup

settings = ConfigParser()
settings.read(Path(__file__).with_name("settings.ini"), encoding="utf-8")
base, train, dev = (settings["DEFAULT"][f"{kind}requirements"].split() for kind in ("", "train_", "dev_"))

setup(install_requires=base, extras_require={"train": train, "dev": train + dev})
