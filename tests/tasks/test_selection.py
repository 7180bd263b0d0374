import shutil

from pgdl.resources import DEMO_TASK
from pgdl.tasks.selection import input_tasks, scored_tasks


def test_the_demo_steps_back_and_a_task_can_be_set_aside(data, pgdl):
    def chosen(*names):
        return [task.name for task in input_tasks(data, names)]

    for name in (DEMO_TASK, "task2_v1"):
        shutil.copytree(data / "input_data/tiny", data / "input_data" / name)
    assert chosen() == ["task2_v1", "tiny"] and chosen("2", DEMO_TASK) == [DEMO_TASK, "task2_v1"]
    assert pgdl("data", "set-aside", "tiny", "--data", data).status == 0
    assert chosen() == ["task2_v1"] and chosen("tiny") == ["tiny"] and "Set aside: tiny" in pgdl("history").text
    assert pgdl("data", "restore", "tiny").status == 0 and chosen() == ["task2_v1", "tiny"]


def test_input_data_may_be_a_link_to_another_disk(data, tmp_path):
    (data / "input_data").symlink_to((data / "input_data").rename(tmp_path / "elsewhere"))
    assert [task.reference.task for task in scored_tasks(data, [])] == ["tiny"]
