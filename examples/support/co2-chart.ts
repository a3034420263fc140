// Draws a CO2 record, and a fit's mean and 95% band, as an SVG.
import { axisOver, BOTTOM, drawPage, FAINT, GRID, INK, LEFT, RIGHT, text, TOP } from './chart.js';
import type { Co2Record } from './co2-record.js';

export interface Forecast {
  years: number[];
  mean: number[];
  deviation: number[];
}

const [LINE, BAND] = ['#0b62c4', '#b5d4f6'];
const DEVIATIONS_IN_BAND = 1.96;

export function drawChart(record: Co2Record, fit: Forecast, model: string, credit: string): string {
  const edge = (sign: number): number[] =>
    fit.mean.map((mean, at) => mean + sign * DEVIATIONS_IN_BAND * fit.deviation[at]);
  const x = axisOver('Year', fit.years, LEFT, RIGHT);
  const y = axisOver(
    'CO₂ (parts per million)',
    [...record.ppm, ...edge(-1), ...edge(1)],
    BOTTOM,
    TOP,
  );
  const points = (ppm: number[]): string[] =>
    fit.years.map((year, at) => `${x.place(year)},${y.place(ppm[at])}`);
  const now = x.place(Math.max(...record.years));
  const dot = (cx: number, cy: number): string =>
    `<circle cx="${cx}" cy="${cy}" r="1.3" fill="${INK}"/>`;
  const [keyX, keyY] = [LEFT + 24, TOP + 28];
  const title = 'Atmospheric CO₂, with a Gaussian-process forecast';

  return drawPage({ title, subtitle: model, credit, x, y }, [
    `<path d="M${now} ${TOP}V${BOTTOM}" stroke="${FAINT}" stroke-dasharray="4 4"/>`,
    text(now + 10, BOTTOM - 12, 'Forecast →'),
    `<polygon points="${[...points(edge(1)), ...points(edge(-1)).reverse()].join(' ')}" fill="${BAND}"/>`,
    `<polyline points="${points(fit.mean).join(' ')}" fill="none" stroke="${LINE}" stroke-linejoin="round"/>`,
    ...record.years.map((year, at) => dot(x.place(year), y.place(record.ppm[at]))),
    `<rect x="${keyX - 12}" y="${keyY - 18}" width="220" height="80" fill="#fff" stroke="${GRID}"/>`,
    ...[4, 12, 20].map((offset) => dot(keyX + offset, keyY)),
    `<path d="M${keyX} ${keyY + 22}h24" stroke="${LINE}" stroke-width="1.5"/>`,
    `<path d="M${keyX} ${keyY + 44}h24" stroke="${BAND}" stroke-width="12"/>`,
    ...['Readings', 'Posterior mean', '95% band of a reading'].map((label, row) =>
      text(keyX + 34, keyY + 5 + 22 * row, label, `fill="${INK}"`),
    ),
  ]);
}
