"""Writes a release's folder: its database as SQL, and everything else as JSON."""

import json
import re
import subprocess

from runscore_cli.local.programs import postgres_folder_by_version


def sql_dump(database_url):
    folders = postgres_folder_by_version()
    flags = ["--no-owner", "--no-privileges", "--rows-per-insert=1000", "--encoding=UTF8"]
    script = subprocess.check_output([folders[max(folders)] / "pg_dump", *flags, database_url]).decode()
    # Only psql knows the first two, and only PostgreSQL 17 and later the third.
    return re.sub(r"(?m)^(\\restrict|\\unrestrict|SET transaction_timeout) .*\n", "", script).rstrip() + "\n"


def as_json(head, answers):
    """Writes one answer a line, which keeps the file small and lets grep find one."""
    rows = ",\n".join(f"    {json.dumps(answer, separators=(',', ':'))}" for answer in answers)
    fields = "".join(f"  {json.dumps(name)}: {json.dumps(value)},\n" for name, value in head.items())
    return f'{{\n{fields}  "answers": [\n{rows}\n  ]\n}}\n'


def write_folder(folder, database_url, head, answers):
    about = "Simulated runs and made-up secrets, written by tests/upgrade/freeze."
    script = sql_dump(database_url)
    folder.mkdir()
    (folder / "dump.sql").write_bytes(f"-- {about}\n{script}".encode())
    (folder / "answers.json").write_text(as_json({"about": about, **head}, answers))
