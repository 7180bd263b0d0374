import getpass
import sys

import pytest

from pgdl.competition.packing import pack, zip_bytes
from pgdl.submissions.staging import stage
from tests.competition.fake_codabench import OTHER_TOKEN, PASSWORD, SCORES, TOKEN, FakeCodabench
from tests.loopback import serve
from tests.support import with_numpy_workers, write_submission


@pytest.fixture
def site():
    return FakeCodabench()


@pytest.fixture
def upload(site, pgdl, tmp_path, monkeypatch):
    def run(*flags, submission=("weight_norm", "--no-check")):
        result = pgdl("upload", *submission, "--competition", 7, "--poll", 0.001, "--wait", 20, *flags)
        kept = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()).decode(errors="replace")
        assert "secret-" not in result.text + kept and "signature" not in result.text
        assert all("Authorization" not in headers for call, headers in site.requests if "/storage/" in call)
        return result

    with serve(site) as address:
        monkeypatch.setenv("CODABENCH_URL", address)
        monkeypatch.setenv("CODABENCH_TOKEN", f"{TOKEN}\n")
        yield run


def test_uploads_waits_for_every_score_and_never_sends_a_zip_twice(site, upload):
    result = upload()
    assert result.status == 0 and "12.34" in result.text and "Duration" in result.text
    assert "  pgdl_measures/networks/base.py\n" in result.text and "  complexity.py\n" in result.text
    assert list(site.stored.values()) == [pack(stage("weight_norm"))]
    assert "already submission 100" in upload().text and len(site.submissions) == 1
    assert "Submitted as 101" in upload("--again").text


def test_logs_in_from_the_environment_or_a_prompt(upload, monkeypatch):
    monkeypatch.delenv("CODABENCH_TOKEN")
    assert "There is no token" in upload().text
    monkeypatch.setenv("CODABENCH_USERNAME", "user")
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(getpass, "getpass", lambda prompt: PASSWORD)
    assert upload().status == 0
    monkeypatch.setenv("CODABENCH_PASSWORD", "secret-but-wrong")
    assert "Unable to log in" in upload().text


def test_a_dry_run_only_reads(site, upload):
    assert "would go to phase 2 (Main)" in upload("--dry-run").text
    assert all(call.startswith("GET") for call, _ in site.requests)


@with_numpy_workers
def test_the_check_comes_first(site, upload, data, tmp_path):
    result = upload(submission=(write_submission(tmp_path / "entry", "import absent"), "--data", data))
    assert result.status == 1 and "No module named 'absent'" in result.text and not site.requests


def test_a_bad_token_is_explained_and_not_echoed(site, upload, monkeypatch):
    monkeypatch.setenv("CODABENCH_TOKEN", "secret-but-wrong")
    assert "Check the token" in upload().text and not site.submissions


def test_the_token_never_travels_unencrypted(pgdl):
    assert "unencrypted" in pgdl("upload", "--url", "ftp://127.0.0.1", "--competition", 7).text


def test_a_spent_quota_is_seen_before_anything_is_sent(site, upload):
    site.refusal = "Reached maximum allowed submissions for today"
    assert site.refusal in upload().text and not site.datasets


@pytest.mark.parametrize(
    ("call", "answer", "words"),
    [
        ("GET competitions/7/", (404, {"detail": "Not found."}), "Not found"),
        ("GET competitions/7/", (200, b"<html>"), "does not answer like Codabench"),
        ("POST datasets/", (400, {"data_file": ["Insufficient space"]}), "Insufficient space"),
        ("POST datasets/", (400, {"file_size": ["This field is required."]}), "file_size"),
        ("POST datasets/", (400, {"non_field_errors": ["You already have a dataset by this name"]}), "by this name"),
        ("PUT /storage/key0?signature=s", (403, b"expired"), "403"),
        ("POST submissions/", (403, {"detail": "You do not have access"}), "approved participant"),
    ],
)
def test_a_refusal_spends_nothing_and_can_be_retried(site, upload, call, answer, words):
    site.faults[call] = [answer]
    result = upload()
    assert result.status == 1 and words in result.text and not site.submissions
    assert upload().status == 0 and len(site.submissions) == 1


def test_passing_faults_are_ridden_out(site, upload):
    site.faults = {"PUT /storage/key0?signature=s": [(503, b"")], "GET submissions/100/": [(500, b""), "lost"]}
    assert upload().status == 0 and len(site.submissions) == 1


def test_a_lost_reply_does_not_spend_quota_twice(site, upload):
    site.faults = {"POST submissions/": ["lost"], "GET submissions/?phase=2": [(500, b"")]}
    assert "not known whether" in upload().text
    assert upload().status == 0 and len(site.submissions) == 1


def test_a_500_is_never_retried_blindly(site, upload):
    site.faults["POST submissions/"] = [(500, b"<h1>Server Error</h1>")]
    assert upload().status == upload().status == 1
    assert [call for call, _ in site.requests].count("POST submissions/") == 1
    assert upload("--again").status == 0


def test_a_stuck_submission_meets_the_deadline_and_can_be_picked_up(site, upload):
    site.states = [("Scoring", [])]
    result = upload("--wait", 0.1)
    assert result.status == 3 and "pgdl upload --resume 100" in result.text
    site.states = [("Finished", SCORES)]
    assert "12.34" in upload("--resume", 100).text and len(site.submissions) == 1


def test_finished_can_turn_into_failed_and_then_the_logs_are_shown(site, upload):
    site.states = [("Finished", []), ("Failed", [])]
    result = upload()
    assert result.status == 1 and "the submission broke" in result.text and "the submission printed" in result.text
    site.faults["GET submissions/101/get_details/"] = [(403, {"detail": "hidden"})]
    assert "The organiser hides the logs" in upload().text  # a failed one used no quota, so it is sent anew


def test_the_scores_of_children_are_collected_and_partial_ones_never_pass_as_whole(site, upload):
    site.children = {8: ("Finished", SCORES), 9: ("Finished", [])}
    assert upload("--wait", 0.1).status == 3
    site.children[9] = ("Finished", SCORES)
    assert upload().text.count("12.34") == 2 and len(site.submissions) == 1


@pytest.mark.parametrize(("first", "failed"), [(("Finished", SCORES), 1), (("Failed", []), 2)])
def test_a_failed_child_fails_the_submission(site, upload, first, failed):
    site.children = {8: first, 9: ("Failed", [])}
    result = upload()
    assert result.status == 1 and f"{failed} of its 2 tasks failed" in result.text and "12.34" not in result.text
    assert result.text.count("the submission broke") == failed and "Submitted as 101" in upload().text


@pytest.mark.parametrize(("status", "words"), [("Previous", "is closed"), ("Next", "has not begun")])
def test_nothing_goes_to_a_phase_that_is_not_open(site, upload, status, words):
    site.phases[0]["status"] = status
    assert words in upload("--phase", 1).text
    del site.phases[1]
    assert words in upload().text and not site.datasets


def test_a_deleted_submission_or_another_users_does_not_block_the_zip(site, upload, monkeypatch):
    assert upload().status == 0
    monkeypatch.setenv("CODABENCH_TOKEN", OTHER_TOKEN)
    assert "Submitted as 101" in upload().text and "already submission 101" in upload().text
    monkeypatch.setenv("CODABENCH_TOKEN", TOKEN)
    assert "already submission 100" in upload().text
    site.deleted.add(100)
    assert "was deleted, or is another user's" in upload("--resume", 100).text and "Submitted as 102" in upload().text


def test_a_fact_sheet_is_never_skipped(site, upload):
    site.fact_sheet = {
        "method": {"title": "Name", "type": "text", "selection": "", "is_required": "true"},
        "kind": {"title": "Kind", "type": "select", "selection": ["Margin", "Other"], "is_required": "true"},
        "open": {"title": "Open source", "type": "checkbox", "selection": [True, False], "is_required": "false"},
    }
    assert "needs method (Name); kind (Kind, one of Margin, Other)" in upload().text
    assert "does not ask for 'metod'" in upload("--fact", "metod=x").text and not site.datasets
    assert upload("--fact", "method=a=b", "--fact", "kind=margin").status == 0
    assert site.submissions[0]["answers"] == {"method": "a=b", "kind": "Margin", "open": False}


@with_numpy_workers
def test_a_zip_of_the_users_own_is_not_sent_with_a_hidden_credential(site, upload, data, tmp_path):
    members = {"complexity.py": b"complexity = lambda model, dataset: 1", "metadata": b"", ".env": b"A=1"}
    (tmp_path / "own.zip").write_bytes(zip_bytes(members))
    result = upload(submission=("own.zip", "--no-check", "--data", data))
    assert result.status == 1 and ".env seems to hold" in result.text and not site.requests


@pytest.mark.parametrize("page_size", [50, None])
def test_a_lost_reply_is_found_again_on_any_page_of_the_list(site, upload, page_size):
    site.page_size, site.faults["POST submissions/"] = page_size, ["lost"]
    site.submissions += [{"id": number, "owner": "first", "filename": "other.zip"} for number in range(120)]
    assert "Submitted as 220" in upload().text and len(site.submissions) == 121


def test_the_status_says_when_the_measure_runs(site, upload):
    site.states[1:1] = [("Running", [])]
    assert "Running (your measure" in upload().text
