// A product's route and changes to its plan, as the command line spells them.
import { withExpertsPlan, withLinearPlan, withMatmulPlan } from '#internal';

export interface Tuning {
  name: string;
  /** Left to the planner if absent. */
  route?: string;
  changes: Record<string, number | boolean>;
}

/** A route or "planned", then changes: "tensor:tokens=16:splits=4". */
export function parseTuning(name: string): Tuning {
  const [route, ...changes] = name.split(':');
  const entries = changes.map((change): [string, number | boolean] => {
    const match =
      /^(hopper|cublasLt)=(true|false)$/.exec(change) ??
      /^(tokens|splits|groupSize|tileRows|tileColumns)=([1-9]\d*)$/.exec(change);
    if (!match) throw new Error(`"${change}" is not a change to a plan, such as splits=4`);
    return [match[1], JSON.parse(match[2]) as number | boolean];
  });
  return {
    name,
    route: route === 'planned' ? undefined : route,
    changes: Object.fromEntries(entries),
  };
}

interface Plan {
  route: string;
  cublasLt?: boolean;
  tokens?: number;
  splits?: number;
  tileRows?: number;
  tileColumns?: number;
}

function spell({ route, cublasLt, tokens, splits, tileRows, tileColumns }: Plan): string {
  if (cublasLt) return `${route}:cublasLt=true`;
  if (tileRows) return `${route}:tileRows=${tileRows}:tileColumns=${tileColumns}:splits=${splits}`;
  if (route !== 'tensor' || !tokens) return route;
  return `${route}:tokens=${tokens}${splits ? `:splits=${splits}` : ''}`;
}

/** Runs `work`, which must be synchronous, with the changes, and spells the plan that it took. */
export function underTuning({ changes }: Tuning, work: () => void): string {
  let taken = '-';
  const edit = <P extends Plan>(plan: P): P => {
    const changed = { ...plan, ...changes };
    taken = spell(changed);
    return changed;
  };
  withMatmulPlan(edit, () => withLinearPlan(edit, () => withExpertsPlan(edit, work)));
  return taken;
}
