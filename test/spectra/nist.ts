// Linear regression sets of NIST's Statistical Reference Datasets, with their certified estimates.
//
// Longley: J. W. Longley, Journal of the American Statistical Association 62 (1967), 819-841.
// Wampler 1 to 5: R. H. Wampler, the same journal, 65 (1970), 549-565.

export interface Regression {
  name: string;
  a: number[][];
  b: number[];
  certified: number[];
  /** The correct digits of the worst estimate from LAPACK's dgelsd, as NumPy 2.5 calls it. */
  gelsdDigits: number;
}

/** Employment; then prices, GNP, unemployment, armed forces, population and year. */
const LONGLEY = [
  [60323, 83.0, 234289, 2356, 1590, 107608, 1947],
  [61122, 88.5, 259426, 2325, 1456, 108632, 1948],
  [60171, 88.2, 258054, 3682, 1616, 109773, 1949],
  [61187, 89.5, 284599, 3351, 1650, 110929, 1950],
  [63221, 96.2, 328975, 2099, 3099, 112075, 1951],
  [63639, 98.1, 346999, 1932, 3594, 113270, 1952],
  [64989, 99.0, 365385, 1870, 3547, 115094, 1953],
  [63761, 100.0, 363112, 3578, 3350, 116219, 1954],
  [66019, 101.2, 397469, 2904, 3048, 117388, 1955],
  [67857, 104.6, 419180, 2822, 2857, 118734, 1956],
  [68169, 108.4, 442769, 2936, 2798, 120445, 1957],
  [66513, 110.8, 444546, 4681, 2637, 121950, 1958],
  [68655, 112.6, 482704, 3813, 2552, 123366, 1959],
  [69564, 114.2, 502601, 3931, 2514, 125368, 1960],
  [69331, 115.7, 518173, 4806, 2572, 127852, 1961],
  [70551, 116.9, 554894, 4007, 2827, 130081, 1962],
];

/** Wampler 3's residuals, which are orthogonal to every quintic. 4 and 5 have multiples of them. */
const NOISE = [
  759, -2048, 2048, -2048, 2523, -2048, 2048, -2048, 1838, -2048, 2048, -2048, 1838, -2048, 2048,
  -2048, 2523, -2048, 2048, -2048, 759,
];

const POWERS = NOISE.map((_, x) => [1, x, x ** 2, x ** 3, x ** 4, x ** 5]);

/** The certified estimates are the powers of 1 / base. Each observation is rounded once. */
function wampler(set: number, base: number, noise: number, gelsdDigits: number): Regression {
  const whole = (row: number[]): number => row.reduce((sum, power) => sum * base + power);
  return {
    name: `Wampler ${set}`,
    a: POWERS,
    b: POWERS.map((row, x) => whole(row) / base ** 5 + noise * NOISE[x]),
    certified: POWERS[0].map((_, power) => 1 / base ** power),
    gelsdDigits,
  };
}

export const REGRESSIONS: readonly Regression[] = [
  {
    name: 'Longley',
    a: LONGLEY.map(([, ...predictors]) => [1, ...predictors]),
    b: LONGLEY.map(([employment]) => employment),
    certified: [
      -3482258.63459582, 15.0618722713733, -0.035819179292591, -2.02022980381683, -1.03322686717359,
      -0.0511041056535807, 1829.15146461355,
    ],
    gelsdDigits: 10.99,
  },
  wampler(1, 1, 0, 9.78),
  wampler(2, 10, 0, 10.12),
  wampler(3, 1, 1, 9.02),
  wampler(4, 1, 100, 7.68),
  wampler(5, 1, 10_000, 5.68),
];
