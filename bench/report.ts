// The benchmark's results: their JSON form, their summary and their table.
import { type Case, label } from './shapes.js';

export interface PeerTime {
  name: string;
  /** The fastest of the ways to call it. */
  variant: string;
  microseconds: number;
}

/** Times are per call. */
export interface Figures {
  microseconds: number;
  /** Counts n³/3 operations a matrix. */
  teraflops: number;
  /** Counts each matrix twice: in and out. */
  gigabytesPerSecond: number;
  rho: number;
  /** The first peer's time over ours. */
  speedUp?: number;
  /** A plain copy's time over ours. */
  copyShare?: number;
  /** Our time over that at order n − 1. */
  edgeCost?: number;
}

/** Has either `figures` or `failure`. */
export interface Row extends Case {
  precision: string;
  route: string;
  peers: PeerTime[];
  figures?: Figures;
  failure?: string;
}

const metrics = {
  speedUp: { title: 'speed-up', worst: Math.min },
  copyShare: { title: 'share of copy', worst: Math.min },
  edgeCost: { title: 'cost of n+1', worst: Math.max },
};

type Metric = keyof typeof metrics;

export interface Summary {
  group: string;
  precision: string;
  metric: Metric;
  /** Over the rows that did not fail. */
  geometricMean: number;
  worst: number;
  worstShape: string;
}

export interface Comparison {
  /** Each peer's name and version. */
  peers: string[];
  rows: Row[];
  summaries: Summary[];
}

export interface Report extends Comparison {
  device: string;
  dtype: string;
}

export type Print = (line: string) => void;

export function geometricMean(values: number[]): number {
  return Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);
}

export function summarise(rows: Row[]): Summary[] {
  const keyOf = (row: Row): string => `${row.group} ${row.precision}`;
  return [...new Set(rows.map(keyOf))].flatMap((key) =>
    (Object.keys(metrics) as Metric[]).flatMap((metric) => {
      const members = rows.filter(
        (row) => keyOf(row) === key && row.figures?.[metric] !== undefined,
      );
      if (members.length === 0) return [];
      const values = members.map((row) => row.figures?.[metric] ?? NaN);
      const worst = metrics[metric].worst(...values);
      return {
        group: members[0].group,
        precision: members[0].precision,
        metric,
        geometricMean: geometricMean(values),
        worst,
        worstShape: label(members[values.indexOf(worst)]),
      };
    }),
  );
}

/** About three significant digits, never in exponent form. */
export function figure(value: number): string {
  return value.toFixed(value >= 100 ? 0 : value >= 10 ? 1 : value >= 0.1 ? 2 : 3);
}

function formatMetric(metric: Metric, value: number): string {
  return metric === 'copyShare' ? `${(100 * value).toFixed(0)}%` : `${figure(value)}×`;
}

/** Negative widths align left. */
export function alignCells(cells: string[], widths: number[]): string[] {
  return cells.map((cell, i) =>
    widths[i] < 0 ? cell.padEnd(-widths[i]) : cell.padStart(widths[i]),
  );
}

const WIDTHS = [-13, -9, -11, 7, 7, 6, 7, 5, 5];

function line(cells: string[], rest: string): string {
  return [...alignCells(cells, WIDTHS), rest].join(' ').trimEnd();
}

export function formatHeading(group: string): string {
  const titles = ['precision', 'route', 'µs', 'peer µs', 'ratio', 'TFLOP/s', 'GB/s', 'ρ'];
  return line([group, ...titles], '');
}

export function formatRow(row: Row): string {
  const { figures } = row;
  const start = [label(row), row.precision, row.route];
  if (!figures) return line(start, `FAILED: ${String(row.failure)}`);

  const [peer, ...others] = row.peers as (PeerTime | undefined)[];
  const metric = (Object.keys(metrics) as Metric[]).find((one) => figures[one] !== undefined);
  const notes = others.map((other) =>
    other ? `${other.name} ${figure(other.microseconds / figures.microseconds)}×` : '',
  );
  return line(
    [
      ...start,
      figure(figures.microseconds),
      peer ? figure(peer.microseconds) : '-',
      metric ? formatMetric(metric, figures[metric] ?? NaN) : '-',
      figure(figures.teraflops),
      figure(figures.gigabytesPerSecond),
      figures.rho < 1e6 ? figure(figures.rho) : figures.rho.toExponential(0),
    ],
    (peer ? [peer.variant, ...notes] : []).join('; '),
  );
}

export function formatSummary(summary: Summary, rows: Row[]): string {
  const { group, precision, metric } = summary;
  const failed = rows.filter(
    (row) => row.group === group && row.precision === precision && !row.figures,
  ).length;
  return (
    `${group}, ${precision}, ${metrics[metric].title}: ` +
    `geometric mean ${formatMetric(metric, summary.geometricMean)}, ` +
    `worst ${formatMetric(metric, summary.worst)} at ${summary.worstShape}` +
    (failed > 0 ? `, leaving out ${failed} FAILED` : '')
  );
}
