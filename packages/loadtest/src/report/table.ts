import type { Cell, Table } from "./report.ts";

const NO_FIGURE = "–";
const COLUMN_GAP = "  ";

/** Three significant digits, or every whole digit where there are more. */
export function formatNumber(value: number): string {
  return value.toLocaleString(
    "en-US",
    Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 },
  );
}

export function formatCell(cell: Cell): string {
  if (cell === undefined) return NO_FIGURE;
  return typeof cell === "number" ? formatNumber(cell) : cell;
}

export function holdsFigures(table: Table, column: number): boolean {
  return table.rows.every((row) => typeof row[column] !== "string" || /^[\d–-]/.test(row[column]));
}

/** A table as aligned lines for a terminal, with no final newline. */
export function renderTextTable(table: Table): string {
  const lines = [table.columns, ...table.rows.map((row) => row.map((cell) => singleLine(formatCell(cell))))];
  const aligners = table.columns.map((_, column) => {
    const width = Math.max(...lines.map((line) => line[column]?.length ?? 0));
    return holdsFigures(table, column) ? (text = "") => text.padStart(width) : (text = "") => text.padEnd(width);
  });
  return lines
    .map((line) =>
      aligners
        .map((align, column) => align(line[column]))
        .join(COLUMN_GAP)
        .trimEnd(),
    )
    .join("\n");
}

/** Replaces control characters, so that text from a file or a server can neither break a line nor drive the terminal. */
export function singleLine(text: string): string {
  return text.replace(/\p{Cc}+/gu, " ");
}
