// Draws a benchmark's speed-ups as an SVG bar chart.
//
//   node build/js/bench/chart.js results.json > speed-ups.svg
import { readFileSync } from 'node:fs';

import { figure, type Report, type Row } from './report.js';
import { label } from './shapes.js';

const WIDTH = 760;
const LEFT = 120;
const RIGHT = 60;
const TOP = 64;
const BAR = 14;
const GAP = 6;
const COLOURS = ['#2a6fbb', '#e08a1e', '#3a9b5c'];

function text(x: number, y: number, content: string, attributes = ''): string {
  const escaped = content.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
  return `<text x="${x.toFixed(1)}" y="${y}" ${attributes}>${escaped}</text>`;
}

function bar(x: number, y: number, width: number, colour: string): string {
  return `<rect x="${x}" y="${y}" width="${width.toFixed(1)}" height="${BAR - 1}" fill="${colour}"/>`;
}

function distinct(rows: Row[], key: (row: Row) => string): string[] {
  return [...new Set(rows.map(key))];
}

function draw(report: Report): string {
  const compared = report.summaries.filter(({ metric }) => metric === 'speedUp');
  const rows = report.rows.filter((row) => compared.some(({ group }) => group === row.group));
  if (rows.length === 0) throw new Error('These results have no peer to compare with');
  const precisions = distinct(rows, (row) => row.precision);
  const colourOf = (precision: string): string =>
    COLOURS[precisions.indexOf(precision) % COLOURS.length];
  const greatest = Math.max(1, ...rows.map((row) => row.figures?.speedUp ?? 0));
  const unit = (WIDTH - LEFT - RIGHT) / greatest;

  const parts = [
    text(
      12,
      24,
      `Cholesky, ${report.dtype}: times faster than ${report.peers[0]}`,
      'font-size="15"',
    ),
    text(12, 44, `${report.device}; batch x order; the dashed line is equal speed`),
  ];
  let y = TOP;
  for (const group of distinct(rows, (row) => row.group)) {
    for (const { precision, geometricMean } of compared.filter((one) => one.group === group)) {
      const heading = `${group}, precision '${precision}': geometric mean ${figure(geometricMean)}×`;
      parts.push(
        text(LEFT, y + BAR - 3, heading, `font-weight="bold" fill="${colourOf(precision)}"`),
      );
      y += BAR + GAP;
    }
    const top = y;
    const members = rows.filter((row) => row.group === group);
    for (const shape of distinct(members, label)) {
      parts.push(text(LEFT - 8, y + BAR - 3, shape, 'text-anchor="end"'));
      for (const row of members.filter((one) => label(one) === shape)) {
        const speedUp = row.figures?.speedUp;
        const width = (speedUp ?? 0) * unit;
        const note = speedUp ? `${figure(speedUp)}×` : row.figures ? 'no peer' : 'failed';
        parts.push(bar(LEFT, y, width, colourOf(row.precision)));
        parts.push(text(LEFT + width + 4, y + BAR - 3, note));
        y += BAR;
      }
      y += GAP;
    }
    const parity = (LEFT + unit).toFixed(1);
    parts.push(`<path d="M${parity} ${top}V${y}" stroke="#222" stroke-dasharray="3 3"/>`);
    y += BAR;
  }
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${y}" viewBox="0 0 ${WIDTH} ${y}" font-family="sans-serif" font-size="12" fill="#222">`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    ...parts,
    '</svg>',
  ].join('\n');
}

if (process.argv.length === 3) {
  console.log(draw(JSON.parse(readFileSync(process.argv[2], 'utf8')) as Report));
} else {
  console.error('Usage: node build/js/bench/chart.js results.json > speed-ups.svg');
  process.exitCode = 2;
}
