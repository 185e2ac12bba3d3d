from configparser import ConfigParser
from pathlib import Path

from setuptools import setup

settings = ConfigParser()
settings.read(Path(__file__).with_name("settings.ini"), encoding="utf-8")
kinds = ("", "train_", "cosyvoice_", "serve_", "dev_")
base, train, cosyvoice, serve, dev = (settings["DEFAULT"][f"{kind}requirements"].split() for kind in kinds)

extras = {"train": train, "cosyvoice": cosyvoice, "serve": serve, "dev": train + cosyvoice + serve + dev}
setup(install_requires=base, extras_require=extras)
