import argparse
from datetime import date
from pathlib import Path

from pgdl.cli.arguments import add_data, add_test_size, path
from pgdl.competition.bundle import Competition, bundle_members, cautions
from pgdl.competition.packing import require_replaceable, write_zip
from pgdl.tasks.selection import scored_tasks
from pgdl_ingestion.files import replacing
from pgdl_ingestion.options import add_task_option, count, seconds
from pgdl_ingestion.runner import KIT_BUDGET

LOCAL_IMAGE = "pgdl-worker:latest"


def configure(parser: argparse.ArgumentParser) -> None:
    add_data(parser)
    add_task_option(parser)
    parser.add_argument("-o", "--output", type=path, default=Path("competition.zip"), metavar="FILE")
    parser.add_argument("--title", default="Predicting Generalization in Deep Learning")
    parser.add_argument("--docker-image", default=LOCAL_IMAGE, metavar="NAME", help="built from the Dockerfile")
    parser.add_argument("--start", type=date.fromisoformat, default=date.today(), metavar="YYYY-MM-DD")
    parser.add_argument(
        "--budget", type=seconds, default=KIT_BUDGET, metavar="SECONDS", help="per model (default: 300)"
    )
    parser.add_argument("--terms", type=path, metavar="FILE", help="your own terms, in Markdown")
    add_test_size(parser)
    parser.add_argument("--reveal-gaps", action="store_true", help="show each model's gap, to anyone at all")
    for flag, default in (
        ("--max-submissions-per-day", Competition.submissions_per_day),
        ("--max-submissions", Competition.submissions_in_all),
    ):
        parser.add_argument(
            flag, type=count, default=default, metavar="N", help=f"per participant (default: {default})"
        )


def run(options: argparse.Namespace) -> int:
    tasks = scored_tasks(options.data, options.task, options.test_size)
    limits = options.max_submissions_per_day, options.max_submissions
    shown = options.title, options.docker_image, options.start, options.budget, options.reveal_gaps
    competition = Competition(*shown, options.test_size, options.terms, *limits)
    require_replaceable(options.output)
    members = bundle_members(tasks, competition)
    with replacing(options.output) as temporary:
        write_zip(temporary, members)
    print(f"Wrote {options.output} ({options.output.stat().st_size / 1e6:,.1f} MB): {', '.join(t.name for t in tasks)}")
    for caution in cautions(competition, options.output.stat().st_size):
        print(f"warning: {caution}")
    if options.docker_image == LOCAL_IMAGE:
        print(
            "Build the bundle's Dockerfile, push the image, and give its name with --docker-image or on the platform."
        )
    return 0
