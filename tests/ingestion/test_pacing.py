from pgdl_ingestion import pacing


def test_quick_changes_are_written_together_and_none_is_lost(monkeypatch):
    now, writes = [100.0], []
    monkeypatch.setattr(pacing.time, "monotonic", lambda: now[0])
    with pacing.PacedWriter(lambda: writes.append(now[0]), entries=1000) as writer:
        for _ in range(50):
            writer.update(has_changed=True)
        now[0] += writer.patience
        writer.update(has_changed=False)
        assert writer.patience is None
        now[0] += 0.5
        writer.update(has_changed=True)
    assert writes == [100, 101, 101.5]
