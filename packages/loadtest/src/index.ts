export { renderHtmlReport } from "./report/html.ts";
export type { Axis, Cell, Chart, Report, ReportSection, Series, Table } from "./report/report.ts";
export { formatNumber, renderTextTable } from "./report/table.ts";
