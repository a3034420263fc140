// Draws a CO2 record, and a fit's mean and 95% band, as an SVG.
import type { Co2Record } from './co2-record.js';

export interface Forecast {
  years: number[];
  mean: number[];
  deviation: number[];
}

const [WIDTH, HEIGHT] = [1100, 620];
const [LEFT, RIGHT, TOP, BOTTOM] = [76, WIDTH - 30, 84, HEIGHT - 84];
const [INK, FAINT, GRID, LINE, BAND] = ['#1f2328', '#59636e', '#e4e7eb', '#0b62c4', '#b5d4f6'];
const DEVIATIONS_IN_BAND = 1.96;

interface Axis {
  ticks: number[];
  place: (value: number) => number;
}

/** Maps the values, with a margin, to the pixels `from` to `to`, and finds round ticks among them. */
function axisOver(values: number[], from: number, to: number): Axis {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const [low, high] = [least - (most - least) / 50, most + (most - least) / 50];
  const power = 10 ** Math.floor(Math.log10((high - low) / 10));
  const step = power * ([1, 2, 5].find((size) => (high - low) / (size * power) <= 10) ?? 10);
  const ticks: number[] = [];
  for (let at = Math.ceil(low / step); at * step <= high; at++) ticks.push(+(at * step).toFixed(6));
  return {
    ticks,
    place: (value) => +(from + ((to - from) * (value - low)) / (high - low)).toFixed(1),
  };
}

function text(x: number, y: number, content: string | number, attributes = ''): string {
  return `<text x="${x}" y="${y}" ${attributes}>${content}</text>`;
}

export function drawChart(record: Co2Record, fit: Forecast, model: string, credit: string): string {
  const edge = (sign: number): number[] =>
    fit.mean.map((mean, at) => mean + sign * DEVIATIONS_IN_BAND * fit.deviation[at]);
  const x = axisOver(fit.years, LEFT, RIGHT);
  const y = axisOver([...record.ppm, ...edge(-1), ...edge(1)], BOTTOM, TOP);
  const points = (ppm: number[]): string[] =>
    fit.years.map((year, at) => `${x.place(year)},${y.place(ppm[at])}`);
  const now = x.place(Math.max(...record.years));
  const dot = (cx: number, cy: number): string =>
    `<circle cx="${cx}" cy="${cy}" r="1.3" fill="${INK}"/>`;
  const [keyX, keyY] = [LEFT + 24, TOP + 28];
  const [middle, end] = ['text-anchor="middle"', 'text-anchor="end"'];

  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img"`,
    ` font-family="Helvetica, Arial, DejaVu Sans, sans-serif" font-size="14" fill="${FAINT}">`,
    `<title>Atmospheric CO₂, with a Gaussian-process forecast</title>`,
    `<rect width="${WIDTH}" height="${HEIGHT}" fill="#fff"/>`,
    text(
      LEFT,
      38,
      'Atmospheric CO₂, with a Gaussian-process forecast',
      `font-size="22" fill="${INK}"`,
    ),
    text(LEFT, 62, model),
    ...x.ticks.flatMap((year) => [
      `<path d="M${x.place(year)} ${TOP}V${BOTTOM + 5}" stroke="${GRID}"/>`,
      text(x.place(year), BOTTOM + 22, year, middle),
    ]),
    ...y.ticks.flatMap((ppm) => [
      `<path d="M${LEFT - 5} ${y.place(ppm)}H${RIGHT}" stroke="${GRID}"/>`,
      text(LEFT - 10, y.place(ppm) + 5, ppm, end),
    ]),
    `<path d="M${LEFT} ${TOP}V${BOTTOM}H${RIGHT}" fill="none" stroke="${FAINT}"/>`,
    text((LEFT + RIGHT) / 2, BOTTOM + 46, 'Year', middle),
    text(-(TOP + BOTTOM) / 2, 24, 'CO₂ (parts per million)', `${middle} transform="rotate(-90)"`),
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
    text(
      LEFT,
      HEIGHT - 14,
      credit.replace(/[<&]/g, (sign) => `&#${sign.charCodeAt(0)};`),
      'font-size="12"',
    ),
    '</svg>\n',
  ].join('\n');
}
