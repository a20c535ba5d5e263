import threading

from processes import eventually

from shardline.store import status as status_module
from shardline.store.status import StageStatus, StatusFile


def test_the_last_advance_before_a_pause_is_written(tmp_path):
    location = str(tmp_path / "trainer.json")
    status = StatusFile(location)

    status.start("fine-tuning", 672, "steps")
    status.advance(396)  # as a resumed run does, long before its first step

    eventually(lambda: StageStatus.read(location).completed > 0)
    assert StageStatus.read(location).completed == 396


def test_advances_within_the_interval_wait_and_end_with_the_stage(tmp_path, monkeypatch):
    monkeypatch.setattr(status_module, "WRITE_EVERY", 60)
    location = tmp_path / "transform.json"
    status = StatusFile(str(location))
    status.start("resizing", 100)
    threads_before = set(threading.enumerate())

    for _ in range(100):
        status.advance()
    waiting = set(threading.enumerate()) - threads_before
    meanwhile = StageStatus.read(str(location))
    status.update(state="done")
    final = location.read_bytes()
    for thread in waiting:
        thread.join()

    assert len(waiting) == 1
    assert meanwhile.completed == 0
    assert StageStatus.read(str(location)).completed == 100
    assert location.read_bytes() == final
