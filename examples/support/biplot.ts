// Draws the first two principal components as an SVG: a mark for each row, an arrow for each feature.
import {
  type Axis,
  axisOver,
  BOTTOM,
  drawPage,
  GRID,
  INK,
  LEFT,
  RIGHT,
  text,
  TOP,
} from './chart.js';

export interface Biplot {
  /** Each row's place on the components, and its group. */
  scores: number[][];
  groups: string[];
  /** Each component's weight for each feature, and its share of the variance. */
  components: number[][];
  features: string[];
  shares: number[];
}

/** Groups differ in shape too, for those who cannot tell the colours apart. */
const STYLES = [
  { colour: '#e69f00', outline: 'm-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0z' },
  { colour: '#cc79a7', outline: 'm0-5l5 9h-10z' },
  { colour: '#56b4e9', outline: 'm-3.5-3.5h7v7h-7z' },
];
/** The length of an arrow of weight 1, in the units of the scores. */
const ARROW_LENGTH = 4;

function mark(x: number, y: number, group: number): string {
  const { colour, outline } = STYLES[group % STYLES.length];
  return `<path d="M${x} ${y}${outline}" fill="${colour}" fill-opacity="0.8"/>`;
}

/** Both have one scale, so that distances and angles are true. */
function axesOver(points: number[][], shares: number[]): Axis[] {
  const sides = [
    [LEFT, RIGHT],
    [BOTTOM, TOP],
  ].map(([from, to], axis) => {
    const values = points.map((point) => point[axis]);
    return { from, to, least: Math.min(...values), most: Math.max(...values) };
  });
  const scale = Math.max(
    ...sides.map((side) => (side.most - side.least) / Math.abs(side.to - side.from)),
  );
  return sides.map(({ from, to, least, most }, axis) => {
    const title = `Component ${axis + 1} (${(100 * shares[axis]).toFixed(1)}% of the variance)`;
    const ends = [from - to, to - from].map((pixels) => (least + most + 1.05 * scale * pixels) / 2);
    return axisOver(title, ends, from, to);
  });
}

/** A dotted line goes on from the tip to the label, which thus stands clear of the marks. */
function arrow([x0, y0]: number[], [x, y]: number[], [x1, y1]: number[], label: string): string[] {
  const degrees = ((Math.atan2(y - y0, x - x0) * 180) / Math.PI).toFixed(1);
  const [offset, anchor] = x < x0 ? [-6, 'end'] : [6, 'start'];
  return [
    `<path d="M${x} ${y}L${x1} ${y1}" stroke="${INK}" stroke-dasharray="1 3"/>`,
    `<path d="M${x0} ${y0}L${x} ${y}" stroke="${INK}" stroke-width="1.5"/>`,
    `<path d="M2 0l-12 4v-8z" transform="translate(${x} ${y}) rotate(${degrees})" fill="${INK}"/>`,
    text(x1 + offset, y1 + 5, label, `text-anchor="${anchor}" fill="${INK}"`),
  ];
}

export function drawBiplot(plot: Biplot, title: string, credit: string): string {
  const { scores, groups, components, features, shares } = plot;
  const tips = features.map((_, at) => components.map((weights) => ARROW_LENGTH * weights[at]));
  const ends = tips.map(([first, second]) => {
    const angle = Math.atan2(second, first);
    return [ARROW_LENGTH * Math.cos(angle), ARROW_LENGTH * Math.sin(angle)];
  });
  const [x, y] = axesOver([...scores, ...ends], shares);
  const place = ([first, second]: number[]): [number, number] => [x.place(first), y.place(second)];
  const names = [...new Set(groups)];
  const [keyX, keyY] = [LEFT + 32, TOP + 28];
  const subtitle = `Arrows show the weights of the standardised features, times ${ARROW_LENGTH}`;

  return drawPage({ title, subtitle, credit, x, y }, [
    ...scores.map((score, row) => mark(...place(score), names.indexOf(groups[row]))),
    ...tips.flatMap((tip, at) => arrow(place([0, 0]), place(tip), place(ends[at]), features[at])),
    `<rect x="${keyX - 20}" y="${keyY - 18}" width="130" height="${14 + 22 * names.length}" fill="#fff" stroke="${GRID}"/>`,
    ...names.flatMap((name, row) => [
      mark(keyX, keyY + 22 * row, row),
      text(keyX + 16, keyY + 5 + 22 * row, name, `fill="${INK}"`),
    ]),
  ]);
}
