import argparse
import getpass
import os
import shlex
import sys

from pgdl.cli import check
from pgdl.cli.console import table
from pgdl.competition.client import DEFAULT_URL, Client
from pgdl.competition.contents import listing
from pgdl.competition.submitting import choose_phase, fill_in, require_quota, submit_once
from pgdl.competition.waiting import describe_failure, wait_for_result
from pgdl_ingestion.files import InputError
from pgdl_ingestion.options import count, seconds

STILL_RUNNING = 3


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--competition", type=count, metavar="ID", help="the number in the competition's address")
    parser.add_argument("--phase", type=count, metavar="ID", help="default: the current phase")
    parser.add_argument("--url", default=os.environ.get("CODABENCH_URL") or DEFAULT_URL, help="or CODABENCH_URL")
    parser.add_argument("--fact", action="append", default=[], metavar="KEY=ANSWER", help="for the competition's form")
    parser.add_argument("--dry-run", action="store_true", help="check, log in and ask about the quota; send nothing")
    parser.add_argument("--resume", type=count, metavar="ID", help="wait for a submission that was made earlier")
    parser.add_argument("--again", action="store_true", help="submit a zip that this phase already has")
    parser.add_argument("--no-check", action="store_true", help="skip `pgdl check`")
    parser.add_argument("--wait", type=seconds, default=3600.0, metavar="SECONDS", help="the deadline (default: 3600)")
    parser.add_argument("--poll", type=seconds, default=5.0, metavar="SECONDS", help="between polls (default: 5)")
    check.configure(parser)
    parser.epilog = "The token comes from CODABENCH_TOKEN, from CODABENCH_USERNAME and CODABENCH_PASSWORD, or a prompt."


def run(options: argparse.Namespace) -> int:
    client = Client(options.url)
    if options.resume:
        _authenticate(client)
        return _report(client, options.resume, options)
    if not options.competition:
        raise InputError("Give --competition ID (COMPETITION=ID with make), or --resume ID.")

    name, content = check.zip_to_send(options, is_checked=not options.no_check)
    if not options.no_check and not check.passes(name, content, options):
        return 1
    print(listing(content))
    _authenticate(client)
    phase = choose_phase(client, options.competition, options.phase)
    given = {key: answer for key, _, answer in (fact.partition("=") for fact in options.fact)}
    facts = fill_in(client.competition(options.competition).get("fact_sheet"), given)
    if options.dry_run:
        require_quota(client, phase["id"])
        print(f"Dry run: {len(content):,} bytes would go to phase {phase['id']} ({phase.get('name', '')}).")
        return 0
    number, is_new = submit_once(client, phase["id"], content, options.again, facts)
    print(f"Submitted as {number}." if is_new else f"This zip is already submission {number}; --again sends it anew.")
    return _report(client, number, options)


def _authenticate(client: Client) -> None:
    username, password = os.environ.get("CODABENCH_USERNAME"), os.environ.get("CODABENCH_PASSWORD")
    if token := os.environ.get("CODABENCH_TOKEN", "").strip():
        client.use_token(token)
    elif username and password:
        client.log_in(username, password)
    elif not sys.stdin.isatty():
        raise InputError("There is no token. Set CODABENCH_TOKEN, or CODABENCH_USERNAME and CODABENCH_PASSWORD.")
    elif username := username or input("Codabench user name (empty to give a token): ").strip():
        client.log_in(username, getpass.getpass("Password: "))
    else:
        client.use_token(getpass.getpass("Token: ").strip())


def _report(client: Client, number: int, options: argparse.Namespace) -> int:
    state = wait_for_result(client, number, options.wait, options.poll)
    if state is None:
        command = ["pgdl", "upload", "--resume", str(number), *(["--url", client.url] * (client.url != DEFAULT_URL))]
        print(f"Submission {number} has no scores after {options.wait:g} s. To go on waiting:\n  {shlex.join(command)}")
        return STILL_RUNNING
    if state["status"] != "Finished":
        print(describe_failure(client, state))
        return 1
    print(table(["column", "score"], ([score["column_key"], score["score"]] for score in state["scores"])))
    return 0
