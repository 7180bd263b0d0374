"""No credential and no outside file goes into a zip unasked. Every key here is made up."""

import json
import os
import zipfile

import numpy as np
import pytest

from pgdl.competition.contents import require_no_credentials
from pgdl.competition.packing import zip_bytes
from pgdl.resources import MEASURES_PACKAGE, TEMPLATES
from pgdl_ingestion.submission import read_files
from tests.support import with_numpy_workers, write_submission

PLAIN = "def complexity(model, dataset): return 1"
KEY = "0a1b2c3d" * 4
KAGGLE = json.dumps({"username": "someone", "key": "x"})

CREDENTIALS = {
    "kaggle.json": "{}",
    "data/account.json": KAGGLE,
    "id_ed25519": "",
    "server.pem": "",
    "client_secret_1.json": "{}",
    "hf_token.txt": "x",
    "deploy": "-----BEGIN OPENSSH " + "PRIVATE KEY-----",
    "keys.csv": "Access key ID,Secret access key\nAKIA" + "A1" * 8,
    "wandb": KEY + "\n",
    "helper.py": f'wandb.login(key="{KEY}")',
    "login.py": "login('hf_" + "a" * 34 + "')",
    "variables.py": 'os.environ["CODABENCH_PASSWORD"] = "open-sesame"',
    "upload.sh": f"export CODABENCH_TOKEN={KEY}",
    "config.yaml": "user: someone\npassword: open-sesame\n",
    "notes.ipynb": json.dumps({"source": [f'api_key = "{KEY}"']}),
    "requests.txt": f"Authorization: Token {KEY}",
    "database.toml": 'url = "postgresql://someone:open-sesame@localhost/runs"',
    "machines": "machine localhost login someone password open-sesame",
    "from_windows.json": KAGGLE.encode("utf-16"),
    "earlier.zip": zip_bytes({".kaggle/kaggle.json": b"{}"}),
}
HARMLESS = {
    "tokenizer.json": json.dumps({"unk_token": "<|endoftext|>", "vocab": {"password": 9, "secret": 10}}, indent=1),
    "vocab.txt": "token\nsecret\npassword\nkey\n",
    "tokens.py": 'key = "conv2d_1/kernel:0"\npassword = os.environ["PASSWORD"]\npad_token = "[PAD]"',
    "secrets.py": "token = read_token()",
    "README.md": "Set your password in the environment. See https://localhost:8000/a@b",
    "cls_token.npy": np.random.default_rng(0).bytes(2**18),
    "broken.zip": "",
}


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


@pytest.mark.parametrize("name", CREDENTIALS)
def test_a_credential_is_named_and_not_shown(name):
    files = {name: as_bytes(CREDENTIALS[name])}
    with pytest.raises(ValueError, match=f"entry: {name} seems to hold .* --include {name}") as refusal:
        require_no_credentials("entry", files, [])
    assert KEY not in str(refusal.value)
    require_no_credentials("entry", files, [name])


def test_what_only_sounds_like_one_passes_and_so_does_all_that_pgdl_adds():
    files = {name: as_bytes(content) for name, content in HARMLESS.items()}
    assert require_no_credentials("entry", files | read_files(MEASURES_PACKAGE) | read_files(TEMPLATES), []) is None


@with_numpy_workers
def test_pack_refuses_a_credential_until_it_is_asked_for(pgdl, data, tmp_path):
    entry = write_submission(tmp_path / "entry", PLAIN)
    (entry / "kaggle.json").write_text(KAGGLE)
    result = pgdl("pack", entry, "--data", data)
    assert result.status == 1 and "kaggle.json" in result.text and not os.path.exists("submission.zip")
    assert "  kaggle.json" in pgdl("pack", entry, "--data", data, "--include", "kaggle.json").text


@pytest.mark.parametrize(("target", "member"), [("", "link/notes.txt"), ("notes.txt", "link")])
@pytest.mark.parametrize("enclosing", ["", "inner"])
@with_numpy_workers
def test_a_link_may_lead_anywhere_inside_the_folder_and_outside_only_if_asked(
    pgdl, data, tmp_path, target, member, enclosing
):
    entry = write_submission(tmp_path / "entry" / enclosing, PLAIN)
    (tmp_path / "private").mkdir()
    (tmp_path / "private/notes.txt").write_text("mine")
    (entry / "link").symlink_to(tmp_path / "private" / target)
    (entry / "alias.py").symlink_to("complexity.py")
    result = pgdl("pack", "entry", "--data", data)
    assert result.status == 1 and f"{member} leads outside" in result.text and not os.path.exists("submission.zip")
    assert pgdl("pack", "entry", "--data", data, "--include", "link").status == 0
    assert zipfile.ZipFile("submission.zip").namelist() == ["alias.py", "complexity.py", member, "metadata"]
