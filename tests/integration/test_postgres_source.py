from pathlib import Path

import pandas as pd
import sqlalchemy


def test_queries_give_the_same_scores_as_files(smartai, project, postgres, monkeypatch):
    engine = sqlalchemy.create_engine(postgres.url, poolclass=sqlalchemy.NullPool)
    for name, time in (("notes", "time"), ("encounters", "admit_time")):
        pd.read_csv(f"{name}.csv", parse_dates=[time]).to_sql(name, engine, index=False)
        Path(f"{name}.sql").write_text(f"select * from {name} where encounter_id like 'SYN%' order by encounter_id;")
    monkeypatch.setenv("SMARTAI_DATABASE", postgres.url)
    for kind in ("csv", "sql"):
        command = f"screen notes.{kind} --encounters encounters.{kind} --model runs/cnn --out from-{kind}.csv"
        smartai(*command.split())
    assert Path("from-sql.csv").read_bytes() == Path("from-csv.csv").read_bytes()
