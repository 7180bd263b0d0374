"""The competition's tasks, and the archives that hold them."""

from typing import NamedTuple

BASE_URL = "https://storage.googleapis.com/gresearch/pgdl/"
DEFAULT_TASKS = ("task1_v4", "task2_v1")


class OfficialTask(NamedTuple):
    archive: str
    models: int
    description: str


ARCHIVE_GIGABYTES = {"public_data.zip": 9.4, "phase_one_data.zip": 2.6, "phase_two_data.zip": 9.6}

OFFICIAL_TASKS = {
    "task1_v4": OfficialTask("public_data.zip", 96, "CIFAR-10, VGG"),
    "task2_v1": OfficialTask("public_data.zip", 54, "SVHN, network-in-network"),
    "task4": OfficialTask("phase_one_data.zip", 96, "CINIC-10, with batch norm"),
    "task5": OfficialTask("phase_one_data.zip", 64, "CINIC-10, without batch norm"),
    "task6": OfficialTask("phase_two_data.zip", 96, "Oxford Flowers"),
    "task7": OfficialTask("phase_two_data.zip", 48, "Oxford Pets"),
    "task8": OfficialTask("phase_two_data.zip", 64, "Fashion-MNIST"),
    "task9": OfficialTask("phase_two_data.zip", 32, "CIFAR-10, with augmentation"),
}
