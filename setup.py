from configparser import ConfigParser
from pathlib import Path

from setuptools import setup

settings = ConfigParser()
settings.read(Path(__file__).with_name("settings.ini"), encoding="utf-8")
kinds = ("", "train_", "cosyvoice_", "dev_")
base, train, cosyvoice, dev = (settings["DEFAULT"][f"{kind}requirements"].split() for kind in kinds)

setup(install_requires=base, extras_require={"train": train, "cosyvoice": cosyvoice, "dev": train + cosyvoice + dev})
