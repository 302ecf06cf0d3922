import { Chart, Filler, LinearScale, LineController, LineElement, PointElement, Tooltip } from "chart.js";
import { byId } from "./dom.ts";
import { figure } from "./format.ts";

/** The time axis grows from the first span to the second, and then scrolls. */
const [MIN_SPAN_MS, MAX_SPAN_MS] = [20_000, 300_000];
/** These read on a light page and on a dark one. */
const [LABELS, GRID] = ["#7d8799", "#7d879926"];

Chart.register(Filler, LinearScale, LineController, LineElement, PointElement, Tooltip);
Chart.defaults.color = LABELS;
Chart.defaults.font.family = "system-ui, sans-serif";

/** One figure over time. A point's x is its time in seconds, with the present at 0. */
export class LiveChart {
  readonly #chart: Chart<"line">;
  #samples: { readonly atMs: number; readonly value: number }[] = [];

  constructor(canvasId: string, color: string) {
    const line = { borderColor: color, backgroundColor: `${color}22`, borderWidth: 2, pointRadius: 0, fill: true };
    const axis = { border: { display: false }, grid: { color: GRID } };
    this.#chart = new Chart(byId<HTMLCanvasElement>(canvasId), {
      type: "line",
      data: { datasets: [{ ...line, cubicInterpolationMode: "monotone", data: [] }] },
      options: {
        animation: false,
        maintainAspectRatio: false,
        interaction: { mode: "index", intersect: false },
        scales: {
          x: { ...axis, type: "linear", max: 0, ticks: { maxTicksLimit: 5, includeBounds: false, callback: ago } },
          y: { ...axis, min: 0, ticks: { maxTicksLimit: 4 } },
        },
        plugins: {
          tooltip: {
            displayColors: false,
            callbacks: {
              title: ([at]) => ago(at?.parsed.x ?? 0),
              label: ({ parsed }) => figure(parsed.y ?? Number.NaN),
            },
          },
        },
      },
    });
  }

  /** A value that is not finite leaves a gap. */
  add(value: number): void {
    const nowMs = Date.now();
    this.#samples = [...this.#samples.filter(({ atMs }) => nowMs - atMs <= MAX_SPAN_MS), { atMs: nowMs, value }];
    const points = this.#samples.map(({ atMs, value }) => ({ x: (atMs - nowMs) / 1000, y: value }));
    const { data, options } = this.#chart;
    for (const dataset of data.datasets) dataset.data = points;
    if (options.scales?.x) options.scales.x.min = Math.min(-MIN_SPAN_MS / 1000, points[0]?.x ?? 0);
    this.#chart.update();
  }
}

function ago(seconds: string | number): string {
  return Number(seconds) === 0 ? "now" : `${Math.round(Number(seconds))} s`;
}
