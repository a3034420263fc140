// What the examples' charts share: the page, its axes and its text.
export const [WIDTH, HEIGHT] = [1100, 620];
export const [LEFT, RIGHT, TOP, BOTTOM] = [76, WIDTH - 30, 84, HEIGHT - 84];
export const [INK, FAINT, GRID] = ['#1f2328', '#59636e', '#e4e7eb'];

export interface Axis {
  title: string;
  ticks: number[];
  place: (value: number) => number;
}

/** Maps the values, with a margin, to the pixels `from` to `to`, and finds round ticks among them. */
export function axisOver(title: string, values: number[], from: number, to: number): Axis {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const [low, high] = [least - (most - least) / 50, most + (most - least) / 50];
  const power = 10 ** Math.floor(Math.log10((high - low) / 10));
  const step = power * ([1, 2, 5].find((size) => (high - low) / (size * power) <= 10) ?? 10);
  const ticks: number[] = [];
  for (let at = Math.ceil(low / step); at * step <= high; at++) ticks.push(+(at * step).toFixed(6));
  return {
    title,
    ticks,
    place: (value) => +(from + ((to - from) * (value - low)) / (high - low)).toFixed(1),
  };
}

function escaped(content: string | number): string {
  return String(content).replace(/[<&]/g, (sign) => `&#${sign.charCodeAt(0)};`);
}

export function text(x: number, y: number, content: string | number, attributes = ''): string {
  return `<text x="${x}" y="${y}" ${attributes}>${escaped(content)}</text>`;
}

export interface Page {
  title: string;
  subtitle: string;
  credit: string;
  x: Axis;
  y: Axis;
}

/** An SVG of `marks` over a grid. */
export function drawPage({ title, subtitle, credit, x, y }: Page, marks: string[]): string {
  const [middle, end] = ['text-anchor="middle"', 'text-anchor="end"'];
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img"`,
    ` font-family="Helvetica, Arial, DejaVu Sans, sans-serif" font-size="14" fill="${FAINT}">`,
    `<title>${escaped(title)}</title>`,
    `<rect width="${WIDTH}" height="${HEIGHT}" fill="#fff"/>`,
    text(LEFT, 38, title, `font-size="22" fill="${INK}"`),
    text(LEFT, 62, subtitle),
    ...x.ticks.flatMap((tick) => [
      `<path d="M${x.place(tick)} ${TOP}V${BOTTOM + 5}" stroke="${GRID}"/>`,
      text(x.place(tick), BOTTOM + 22, tick, middle),
    ]),
    ...y.ticks.flatMap((tick) => [
      `<path d="M${LEFT - 5} ${y.place(tick)}H${RIGHT}" stroke="${GRID}"/>`,
      text(LEFT - 10, y.place(tick) + 5, tick, end),
    ]),
    `<path d="M${LEFT} ${TOP}V${BOTTOM}H${RIGHT}" fill="none" stroke="${FAINT}"/>`,
    text((LEFT + RIGHT) / 2, BOTTOM + 46, x.title, middle),
    text(-(TOP + BOTTOM) / 2, 24, y.title, `${middle} transform="rotate(-90)"`),
    ...marks,
    text(LEFT, HEIGHT - 14, credit, 'font-size="12"'),
    '</svg>\n',
  ].join('\n');
}
