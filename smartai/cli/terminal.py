"""Results on standard output."""

from typing import TYPE_CHECKING, Any

from smartai.support.progress import log

if TYPE_CHECKING:
    from smartai.reports.page import Table

_RULES_SHOWN = 10


def print_table(table: "Table") -> None:
    rows = [[cell.partition("\n")[0] for cell in row] for row in (table.columns, *table.rows)]
    widths = [max(len(row[i]) for row in rows if len(row) > 1) for i in range(len(table.columns))]
    if table.caption:
        print(table.caption)
    for row in filter(any, rows):
        cells = (cell.ljust(widths[i]) if i < table.words else cell.rjust(widths[i]) for i, cell in enumerate(row))
        print("  ".join(cells).rstrip().replace("−", "-"))
    print()


def print_rule_ranking(ranking: Any) -> None:
    for label, rows in ranking.groupby("label", sort=False):
        log.info(f"Rules by weight, for {label}:")
        for row in rows.head(_RULES_SHOWN).itertuples():
            log.info(f"{row.weight:8.3f}  {row.feature}")
