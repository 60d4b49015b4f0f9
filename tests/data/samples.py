"""Generated tables, and ways to save them."""

import csv
import io
import zipfile
from datetime import date, timedelta
from xml.sax.saxutils import escape

import numpy as np

from layerwright.data import guess_columns, read_table
from layerwright.data.variables import encode_rows, fit_variable, read_variables

HEADER = ["area", "rooms", "région", "garden", "built", "price", "band"]


def houses(count=120, seed=0):
    """A header and rows, in which price follows from the columns before it and band from price."""
    random, rows = np.random.default_rng(seed), [HEADER]
    for _ in range(count):
        area, rooms = round(random.uniform(30, 200), 1), int(random.integers(1, 7))
        region, garden = int(random.integers(3)), bool(random.integers(2))
        built = date(2020, 1, 1) + timedelta(int(random.integers(200)))
        price = round(1000 * area + 5000 * rooms + 30_000 * region + 10_000 * garden + random.normal(0, 2000), 2)
        cells = [area, rooms, ["Côte", "NA", "West"][region], str(garden).lower(), built.isoformat(), price]
        rows.append([*cells, "high" if price > 170_000 else "low"])
    return rows


def as_text(rows, separator=",", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def write(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((content if isinstance(content, str) else as_text(content)).encode(encoding))
    return path


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def respell(rows, name, spell):
    index = rows[0].index(name)
    return [rows[0], *([*row[:index], spell(row[index]), *row[index + 1 :]] for row in rows[1:])]


def without(rows, *names):
    return [[cell for name, cell in zip(rows[0], row, strict=True) if name not in names] for row in rows]


def features(source, options=None):
    """The names and features that a network would be given: what must not depend on how a table was saved."""
    table = read_table(source, options)
    rows = np.arange(table.row_count)
    variables = [fit_variable(table, column, rows, []) for column in guess_columns(table) if column.role == "input"]
    return [variable.name for variable in variables], encode_rows(variables, read_variables(table, variables, []), rows)


def write_xlsx(path, sheets):
    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return f"<c><v>{value}</v></c>"

    schemas = "http://schemas.openxmlformats.org"
    relations = f"{schemas}/officeDocument/2006/relationships"
    with zipfile.ZipFile(path, "w") as archive:
        listed, links = "", ""
        for number, (name, rows) in enumerate(sheets.items(), 1):
            listed += f'<sheet name="{name}" sheetId="{number}" r:id="rId{number}"/>'
            links += f'<Relationship Id="rId{number}" Type="{relations}/worksheet" Target="worksheets/{number}.xml"/>'
            body = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            archive.writestr(f"xl/worksheets/{number}.xml", f"<worksheet><sheetData>{body}</sheetData></worksheet>")
        book = f'<Relationship Id="rId1" Type="{relations}/officeDocument" Target="xl/workbook.xml"/>'
        archive.writestr("_rels/.rels", f"<Relationships>{book}</Relationships>")
        archive.writestr("xl/workbook.xml", f'<workbook xmlns:r="{relations}"><sheets>{listed}</sheets></workbook>')
        archive.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
    return path


def write_ods(path, rows):
    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{escape(value)}</text:p></table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml", f'<office:spreadsheet><table:table table:name="S">{body}</table:table></office:spreadsheet>'
        )
    return path


def write_columns(path, columns):
    return write(path, [list(columns), *zip(*(list(values) for values in columns.values()), strict=True)])
